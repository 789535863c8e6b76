#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "producer/core/fleet/shipment.h"

namespace drainq::producer {

// One turn's pushing of jobs: which consumer gets how many of which queue.
//
// But for bursts of tiny jobs, free slots everywhere are filled before anything is prefetched. In
// each of those two passes a queue's jobs are shared among its consumers, and a consumer's room
// among its queues.
class Dispatcher {
 public:
  Dispatcher(const Ledger& ledger, Meta& meta, Jobs& jobs, Backlog& backlog, Doom& doom,
             Lifecycle& lifecycle, Verdicts& verdicts, Outbox& outbox)
      : ledger_(ledger),
        sizes_(ledger.sizes()),
        meta_(meta),
        jobs_(jobs),
        backlog_(backlog),
        doom_(doom),
        lifecycle_(lifecycle),
        verdicts_(verdicts),
        outbox_(outbox),
        budget_(ledger) {}

  // Returns how soon there may be more to push although nothing arrives.
  std::chrono::milliseconds dispatch(std::map<SessionId, Session>& sessions);

 private:
  enum class Pass : std::uint8_t { free_slots, prefetch };

  struct Taker {
    Session* session = nullptr;
    std::vector<Queue*> queues;  // Its open ones that have runnable jobs.
    std::unique_ptr<Shipment> shipment;
  };

  std::vector<Queue*> runnable_queues(const Session& session);
  void deal_bursts();
  void run_pass(Pass pass);
  std::uint64_t serve(Taker& taker, Pass pass, const std::map<Queue*, std::uint64_t>& shares);
  std::vector<Job> next_jobs(const Session& session, Queue& queue, Pass pass, bool suspect,
                             std::size_t most);
  std::uint64_t push(Taker& taker, Queue& queue, Pass pass, bool suspect, std::uint64_t jobs);
  [[nodiscard]] std::uint64_t room(const Taker& taker, Pass pass) const;
  // A turn that has done nothing goes on, or the next would only repeat it.
  [[nodiscard]] bool spent() const { return progressed_ && budget_.spent(); }
  [[nodiscard]] bool needs_free_slot(const Taker& taker, const Queue& queue) const;
  [[nodiscard]] bool takes_suspect(const Taker& taker, const Queue& queue) const;

  const Ledger& ledger_;
  const Sizes& sizes_;
  Meta& meta_;
  Jobs& jobs_;
  Backlog& backlog_;
  Doom& doom_;
  Lifecycle& lifecycle_;
  Verdicts& verdicts_;
  Outbox& outbox_;
  Budget budget_;
  bool progressed_ = false;
  std::vector<Taker> takers_;
};

}  // namespace drainq::producer
