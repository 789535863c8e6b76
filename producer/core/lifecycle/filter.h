#pragma once

#include <utility>

#include "drainq/client.pb.h"
#include "producer/core/jobs/chunk.h"
#include "producer/core/jobs/jobs.h"
#include "producer/core/principal.h"

namespace drainq::producer {

// Which jobs a Select means, from its cursor on.
struct Filter {
  wire::Select request;   // Its `last_job` is set.
  BatchNumber batch = 0;  // That of `request`, if it names one.

  static constexpr unsigned bit(int state) { return 1U << static_cast<unsigned>(state); }

  // A bit for each state that it takes.
  [[nodiscard]] unsigned states() const {
    constexpr unsigned unfinished = (1U << wire::STATE_WAITING) | (1U << wire::STATE_RUNNING);
    unsigned bits = 0;
    for (const int state : request.states()) bits |= bit(state);
    if (request.action() == wire::Select::RETRY) {
      return bits == 0 ? bit(wire::STATE_FAILED) : bits & ~unfinished;
    }
    if (bits == 0) bits = ~0U;
    return request.action() == wire::Select::CANCEL ? bits & unfinished : bits;
  }

  // A Single may have been promoted since. A duplicate input is changed with its batch, but is no
  // job to list.
  [[nodiscard]] bool is_of_batch(Job job) const {
    return (job.batch() == batch || std::cmp_equal(job.id, -batch)) &&
           (!job.stand_in() || request.action() != wire::Select::LIST);
  }

  [[nodiscard]] bool matches(Job job) const {
    return job.state().place != Place::gone && (states() & bit(job.state().state())) != 0 &&
           reaches(job);
  }

  // Whatever its state.
  [[nodiscard]] bool reaches(Job job) const {
    return job.id > request.cursor() && job.id <= request.last_job() &&
           (!request.has_job() || job.id == request.job()) &&
           (request.has_batch() ? is_of_batch(job) : !job.stand_in()) &&
           (!request.has_queue() || job.queue() == request.queue()) &&
           (request.within().empty() || is_within(request.within(), job.queue())) &&
           (!request.has_since() || job.submitted_at() >= request.since()) &&
           (!request.has_until() || job.submitted_at() < request.until());
  }
};

// A Select's further filters, which may have to read a job's payload and its runs. `reader` may be
// null for a job that is not final.
bool passes_match(Jobs& jobs, const wire::Match& match, Job job, OutcomeReader* reader);
void read_ahead_match(Jobs& jobs, const wire::Match& match, std::span<const Job> some,
                      OutcomeReader& reader);

}  // namespace drainq::producer
