// Jobs as clients see them.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "producer/core/parts.h"

namespace drainq::producer {

// A job that a client named. Throws Refused.
Job require_job(Parts& parts, JobId id);

// Fills the id, the index, the state and the outcome, which it takes from `reader`.
void describe_final_job(Job job, OutcomeReader& reader, wire::Job& out);
// Fills all that any answer says of the job, but its payload.
void describe_job(Parts& parts, Job job, OutcomeReader& reader, wire::Job& out);
void add_payload(Parts& parts, Job job, std::size_t max_bytes, wire::Job& out);

// Fills what a Selected and a StatusReport say of the job.
void read_ahead_list(Parts& parts, std::span<const Job> jobs, OutcomeReader& reader);
void list_job(Parts& parts, Job job, OutcomeReader& reader, std::size_t payload_bytes,
              wire::Job& out);

}  // namespace drainq::producer
