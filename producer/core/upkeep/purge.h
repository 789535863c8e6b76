#pragma once

#include <cstdint>
#include <span>

#include "producer/core/dependencies/graph.h"
#include "producer/core/waiting/backlog.h"

namespace drainq::producer {

// Removes final jobs and batches from every table, for retention and for deletions, at a pace that
// other work does not feel.
class Purge : public UsesJobs {
 public:
  // `kept` has the Singles that are final.
  Purge(Jobs& jobs, Backlog& backlog, Timers& kept, Graph& graph)
      : UsesJobs(jobs), backlog_(backlog), kept_(kept), graph_(graph) {}

  // Sets how many jobs this turn may remove. Call it after the turn's submits and reports.
  void begin_turn();
  [[nodiscard]] std::int64_t allowance() const { return allowance_; }
  [[nodiscard]] bool has_room(const Budget& budget) const {
    return allowance_ > 0 && !budget.spent();
  }

  // The jobs are of one chunk. For the first, the timers of any Singles have gone off.
  void remove(std::span<const Job> jobs);
  void remove_early(std::span<const Job> jobs);

  // One step of removing a stored batch. Returns whether it is gone.
  bool remove_batch(BatchNumber number, const Budget& budget);
  void remove_log_entry(BatchNumber number);

 private:
  void uncount(Job job);
  void expire(BatchNumber number);

  Backlog& backlog_;
  Timers& kept_;
  Graph& graph_;
  std::int64_t allowance_ = 0;  // Below 0 after a chunk with more jobs than there was room for.
  JobId last_job_ = meta_.last_job();
  std::int64_t busy_until_ = 0;
};

}  // namespace drainq::producer
