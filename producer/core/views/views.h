// Jobs, batches, queues, tenants and consumers as clients see them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "producer/core/parts.h"
#include "producer/core/waiting/tenants.h"

namespace drainq::producer {

// A job that a client named. Throws Refused.
Job require_job(Parts& parts, JobId id);
Job require_job(Parts& parts, JobId id, const std::string& queue, const std::string& key);

// Fills the id, the index, the state and the outcome.
void describe_final_job(Job job, OutcomeReader& reader, wire::Job& out);
// Fills all that any answer says of the job, but its payload.
void describe_job(Parts& parts, Job job, OutcomeReader& reader, wire::Job& out);
void add_payload(Parts& parts, Job job, std::size_t max_bytes, wire::Job& out);

// Fills what a Selected and a StatusReport say of the job.
void read_ahead_list(Parts& parts, std::span<const Job> jobs, OutcomeReader& reader);
void list_job(Parts& parts, Job job, OutcomeReader& reader, std::size_t payload_bytes,
              wire::Job& out);

// Why the queue's waiting jobs do not move.
wire::Blocker queue_blocker(Parts& parts, const std::string& queue_name);

void describe_batch(Parts& parts, BatchNumber number, wire::Batch& out);

// It reads nothing, but for the busiest tenants of a queue that limits its tenants.
void describe_queue(Parts& parts, const std::string& name, wire::Queue& out,
                    bool reads_tenants = true);

std::string tenant_of(const stored::Queue::Lane& lane);

void describe_tenant(Tenants& tenants, const Meta& meta, const Queue& queue,
                     const std::string& name, wire::Tenant& out);

// The busiest, and then those with settings of their own. Nothing if the queue has no tenants.
void describe_tenants(Tenants& tenants, const Meta& meta, const Queue& queue, wire::Queue& out);

// How many slots the queue could keep busy now: the number for an autoscaler. Without `tenants` it
// reads nothing, and knows only of those that a dispatch has found to be held back.
std::uint64_t slots_wanted(const Queue& queue, Tenants* tenants, std::int64_t now);

void describe_consumer(Parts& parts, const Session& session, wire::Consumer& out);

// Makes one consumer of the sessions of each process.
void join_pools(Sessions& sessions, google::protobuf::RepeatedPtrField<wire::Consumer>& consumers);

}  // namespace drainq::producer
