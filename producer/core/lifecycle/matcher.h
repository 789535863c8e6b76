#pragma once

#include <span>

#include "drainq/client.pb.h"
#include "producer/core/jobs/outcomes.h"

namespace drainq::producer {

// Applies a Select's further filters, which may have to read a job's payload and its runs.
class Matcher {
 public:
  Matcher(Chunks& chunks, Histories& histories) : chunks_(chunks), histories_(histories) {}

  void foresee(const wire::Match& match, std::span<const Job> jobs, OutcomeReader& reader);

  // `reader` may be null for a job that is not final.
  bool matches(const wire::Match& match, Job job, OutcomeReader* reader);

 private:
  bool run_matches(const wire::Match& match, Job job, OutcomeReader* reader);

  Chunks& chunks_;
  Histories& histories_;
};

}  // namespace drainq::producer
