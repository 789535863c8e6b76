#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "producer/core/dispatch/shipment.h"

namespace drainq::producer {

// One turn's pushing of jobs: which consumer gets how many of which queue.
//
// But for bursts of tiny jobs, free slots everywhere are filled before anything is prefetched. In
// each of those two passes a queue's jobs are shared among its consumers, and a consumer's room
// among its queues. It looks only at the queues that are on offer: see Offers.
class Dispatcher : public UsesParts {
 public:
  using UsesParts::UsesParts;

  // Returns no time if it has more to push. Verdicts::next_timeout has the offers that are to come.
  std::chrono::milliseconds dispatch();

 private:
  enum class Pass : std::uint8_t { free_slots, prefetch };

  struct Taker {
    Session* session = nullptr;
    Offers::Line* line = nullptr;
    std::unique_ptr<Shipment> shipment;
  };

  using Portions = std::unordered_map<const Queue*, std::uint64_t>;  // For a taker, in one round.

  Queue* movable(const std::string& name);
  std::vector<Queue*> offer_changes();
  void add_takers();
  void deal_bursts(std::vector<Queue*> changed);
  void run_pass(Pass pass);
  std::uint64_t serve(Taker& taker, Pass pass, Portions& portions);
  std::size_t read_ahead(const Taker& taker, std::uint64_t jobs, std::uint64_t slice);
  std::uint64_t send(Taker& taker, Queue& queue, Pass pass, std::uint64_t wanted);
  std::vector<Job> next_jobs(const Session& session, Queue& queue, Pass pass, bool suspect,
                             std::size_t most);
  std::uint64_t push(Taker& taker, Queue& queue, Pass pass, bool suspect, std::uint64_t jobs);
  std::uint64_t room(const Taker& taker, Pass pass);
  bool keeps_a_slot_free(const Taker& taker);
  void note_suspects(Offers::Seat& seat, const Queue& queue) const;
  [[nodiscard]] bool may_pin(Pass pass) const;
  // A turn that has done nothing goes on, or the next would only repeat it.
  [[nodiscard]] bool spent() const { return progressed_ && budget_.spent(); }
  [[nodiscard]] bool needs_free_slot(const Taker& taker, const Queue& queue) const;
  [[nodiscard]] bool takes_suspect(const Taker& taker, const Queue& queue) const;

  Verdicts& verdicts_ = parts_.verdicts;
  const Sizes& sizes_ = ledger_.sizes();
  Offers& offers_ = verdicts_.offers();
  Budget budget_{ledger_};
  bool progressed_ = false;
  std::vector<Taker> takers_;
  std::size_t lines_seen_ = 0;
};

}  // namespace drainq::producer
