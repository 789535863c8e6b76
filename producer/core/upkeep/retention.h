#pragma once

#include <chrono>
#include <cstdint>
#include <map>

#include "producer/core/dependencies/graph.h"
#include "producer/core/waiting/timers.h"

namespace drainq::producer {

// The batches that clients are reading, which stay a little longer however short `keep` is. It
// outlives a reload of the store, so that a purge can be the first thing written to a full one.
struct Readers {
  std::int64_t expected_until = 0;  // Those of the last producer get the time to come back.
  std::map<BatchNumber, std::int64_t> until;
};

// Purges batches whose jobs have all been final for `keep`, a step at a time. One that a job
// still waits for starts its time afresh.
class Retention {
 public:
  Retention(Ledger& ledger, Meta& meta, Jobs& jobs, Timers& kept, Graph& graph, Readers& readers,
            std::chrono::milliseconds keep);

  // A client is reading the batch, and its request may be held for so long.
  void spare(BatchNumber batch, std::int64_t held_ms = 0);

  // The batch's submitter is still adding to it. One that never ends loses its old jobs.
  void still_open(BatchNumber batch) { open_[batch] = horizon(); }

  // For a deletion: a batch whose jobs are all final, or final Singles of one chunk, whatever their
  // age. The first returns whether it finished.
  bool purge_now(BatchNumber batch, const Budget& budget) { return purge(batch, budget); }
  void purge_now(std::span<const Job> singles);

  void step();
  [[nodiscard]] bool busy() const { return next_check_ <= meta_.now(); }

 private:
  // These return whether they finished within the budget.
  bool purge_singles(const Budget& budget);
  bool purge_batches(const Budget& budget);
  bool purge(BatchNumber batch, const Budget& budget);
  bool trim(BatchNumber batch, std::int64_t before, const Budget& budget);

  void expire(BatchNumber number);
  void purge(BatchNumber batch, Chunk& chunk, std::span<const Job> jobs);
  void uncount(Job job);
  [[nodiscard]] std::int64_t horizon() const { return meta_.now() - keep_ms_; }

  Ledger& ledger_;
  Meta& meta_;
  Jobs& jobs_;
  Timers& kept_;
  Graph& graph_;
  Readers& readers_;
  std::int64_t keep_ms_;
  std::int64_t next_check_;
  std::map<BatchNumber, std::int64_t> open_;  // To the horizon at its last Submit.
};

}  // namespace drainq::producer
