#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <vector>

#include "producer/core/fleet/sessions.h"

namespace drainq::producer {

// One turn's pushing of jobs: which consumer gets how many of which queue.
//
// But for bursts of tiny jobs, free slots everywhere are filled before anything is prefetched. In
// each of those two passes a queue's jobs are shared among its consumers, and a consumer's room
// among its queues.
class Dispatcher {
 public:
  Dispatcher(Books& books, Lifecycle& lifecycle, Outbox& outbox)
      : books_(books), lifecycle_(lifecycle), outbox_(outbox), budget_(books.ledger) {}

  // Returns how soon there may be more to push although nothing arrives.
  std::chrono::milliseconds dispatch(std::map<SessionId, Session>& sessions);

 private:
  enum class Pass : std::uint8_t { free_slots, prefetch };

  struct Taker {
    Session* session = nullptr;
    std::vector<Queue*> queues;  // Its open ones that have runnable jobs.
    std::uint64_t held = 0;
    wire::ToConsumer push;
    std::size_t push_bytes = 0;
  };

  void deal_bursts();
  void run_pass(Pass pass);
  std::uint64_t serve(Taker& taker, Pass pass, const std::map<Queue*, std::uint64_t>& shares);
  std::uint64_t push(Taker& taker, Queue& queue, bool suspect, std::uint64_t jobs);
  void send(Taker& taker);
  [[nodiscard]] std::uint64_t room(const Taker& taker, Pass pass) const;
  [[nodiscard]] bool takes_suspect(const Taker& taker, const Queue& queue) const;

  Books& books_;
  Lifecycle& lifecycle_;
  Outbox& outbox_;
  Budget budget_;
  std::vector<Taker> takers_;
};

}  // namespace drainq::producer
