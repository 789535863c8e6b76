#pragma once

#include <span>

#include "drainq/client.pb.h"
#include "producer/core/jobs/jobs.h"

namespace drainq::producer {

// Applies a Select's further filters, which may have to read a job's payload and its runs.
class Matcher {
 public:
  explicit Matcher(Jobs& jobs) : jobs_(jobs) {}

  void read_ahead(const wire::Match& match, std::span<const Job> jobs, OutcomeReader& reader);

  // `reader` may be null for a job that is not final.
  bool matches(const wire::Match& match, Job job, OutcomeReader* reader);

 private:
  bool run_matches(const wire::Match& match, Job job, OutcomeReader* reader);

  Jobs& jobs_;
};

}  // namespace drainq::producer
