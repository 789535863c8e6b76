#pragma once

#include <vector>

#include "producer/core/jobs/chunk.h"

namespace drainq::producer {

struct EndedRun {
  const Lease* lease = nullptr;
  JobId job = 0;
  wire::Run::End end{};
  bool first_attempt = false;  // Also the first after a snooze or a `retry`.
  bool first_run = false;
};

// What has happened in this turn, for those who wait for it.
struct News {
  std::vector<JobId> finished;
  std::vector<BatchNumber> changed;  // Stored batches only.
  std::vector<BatchNumber> retried;  // A failed attempt of theirs will be followed by another.
  std::vector<EndedRun> ended;

  void clear() {
    finished.clear();
    changed.clear();
    retried.clear();
    ended.clear();
  }
};

}  // namespace drainq::producer
