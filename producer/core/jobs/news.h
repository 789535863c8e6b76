#pragma once

#include <vector>

#include "producer/core/jobs/chunk.h"

namespace drainq::producer {

// What has happened in this turn, for those who wait for it.
struct News {
  std::vector<JobId> finished;
  std::vector<BatchNumber> changed;  // Stored batches only.
  std::vector<BatchNumber> retried;  // A failed attempt of theirs will be followed by another.

  void clear() {
    finished.clear();
    changed.clear();
    retried.clear();
  }
};

}  // namespace drainq::producer
