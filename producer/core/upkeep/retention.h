#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>

#include "producer/core/upkeep/purge.h"
#include "producer/core/upkeep/readers.h"

namespace drainq::producer {

// Finds the batches whose jobs have all been final for `keep`, and has them purged, a step at a
// time. One that a job still waits for starts its time afresh.
class Retention : public UsesJobs {
 public:
  Retention(Jobs& jobs, Timers& kept, Graph& graph, Purge& purge, Readers& readers,
            std::chrono::milliseconds keep);

  // A client is reading the batch, and its request may be held for so long.
  void spare(BatchNumber batch, const wire::Results& request, const Route& route,
             std::int64_t held_ms = 0);

  // The batch's submitter is still adding to it. One that never ends loses its old jobs.
  void still_open(BatchNumber batch) { open_[batch] = horizon(); }

  // Whether dependents or schedules have yet to learn of some job's end. No job is purged that has
  // ended since they last knew of all. That time is stored, since a full disk may keep them behind.
  void set_unsettled(bool unsettled);

  void step();
  [[nodiscard]] bool busy() const { return next_check_ <= meta_.now(); }

 private:
  // One pass over all that is due.
  struct Round {
    std::int64_t horizon = 0;
    std::optional<Key> next_batch;  // None if the round is only for Singles.
    std::map<BatchNumber, std::int64_t> open;
    bool had_singles = false;
  };

  // These return whether they finished within the budget.
  bool purge_singles(std::int64_t limit, const Budget& budget);
  bool purge_batches(std::int64_t limit, Key& next, const Budget& budget);
  bool trim(BatchNumber number, std::int64_t before, const Budget& budget);

  [[nodiscard]] std::int64_t horizon() const {
    return std::min(meta_.now() - keep_ms_, unsettled_since_ - 1);
  }

  Timers& kept_;
  Graph& graph_;
  Purge& purge_;
  Readers& readers_;
  std::int64_t keep_ms_;
  std::int64_t next_check_;
  std::int64_t next_batch_check_ = lowest_number;
  std::int64_t unsettled_since_ = highest_number;
  std::map<BatchNumber, std::int64_t> open_;  // To the horizon at its last Submit.
  std::optional<Round> round_;
};

}  // namespace drainq::producer
