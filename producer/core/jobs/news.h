#pragma once

#include <map>
#include <set>
#include <vector>

#include "drainq/consumer.pb.h"
#include "producer/core/jobs/chunk.h"

namespace drainq::producer {

struct EndedRun {
  const Lease* lease = nullptr;
  JobId job = 0;
  wire::Run::End end{};
  bool first_attempt = false;  // Also the first after a snooze or a `retry`.
  bool first_run = false;
};

// What concerns dependencies. Whoever reads it empties it.
struct GraphNews {
  std::vector<JobId> ended;  // Awaited jobs, also if they are purged.
  std::vector<JobId> reopened;
  std::vector<BatchNumber> batches;   // Awaited ones that have changed in any way.
  std::vector<JobId> dependent_sets;  // A job of theirs was reopened or purged.

  void note_batch(BatchNumber number, const stored::Batch& batch) {
    if (batch.awaited() && (batches.empty() || batches.back() != number)) batches.push_back(number);
  }
};

// What concerns a job's steps, in the order in which it is dealt with. The numbers are stored.
struct StepNews {
  enum class Kind : std::uint8_t {
    undone,   // The undo job of one of them has succeeded,
    dropped,  // or is deleted.
    failed,   // The job has failed, or is cancelled.
    changed,  // Children that it watches have ended.
    purged,
  };
  Kind kind{};
  JobId job = 0;
  std::int64_t row = 0;  // Of the step, for the first two.
};

// What has happened in this turn, for those who wait for it.
struct News {
  std::vector<JobId> finished;
  std::vector<BatchNumber> changed;  // Stored batches only.
  std::vector<BatchNumber> retried;  // A failed attempt of theirs will be followed by another.
  // Awaited batches, and minus the ids of awaited jobs, whose results are no longer what they were.
  std::set<std::int64_t> revised;
  std::vector<EndedRun> ended;
  std::map<JobId, wire::LogPart> logs;  // Of running jobs, as their consumers were asked.
  GraphNews graph;
  std::vector<StepNews> steps;  // Whoever reads it empties it.

  void clear() {
    finished.clear();
    changed.clear();
    retried.clear();
    revised.clear();
    ended.clear();
    logs.clear();
  }
};

}  // namespace drainq::producer
