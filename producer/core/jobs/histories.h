#pragma once

#include <string>

#include "producer/core/jobs/chunks.h"

namespace drainq::producer {

// The earlier runs and the checkpoints of those jobs that have any.
class Histories {
 public:
  Histories(Ledger& ledger, Chunks& chunks) : ledger_(ledger), chunks_(chunks) {}

  stored::History get(Job job);  // An empty one if it has none.
  void put(Job job, const stored::History& history);

  // Keeps the latest runs, without their output.
  static void append(stored::History& history, wire::Run run);

  std::string checkpoint(Job job);  // Of a job that has one.
  void save_checkpoint(Job job, std::uint64_t lease, std::uint64_t report, std::string bytes);
  void drop_checkpoint(Job job);

  void purge(Job job);

 private:
  Ledger& ledger_;
  Chunks& chunks_;
};

void keep_stderr_tail(wire::Run& run, std::size_t bytes);

}  // namespace drainq::producer
