#include "producer/core/dispatch/shipment.h"

#include <algorithm>
#include <utility>

#include "common/job_option_table.h"

namespace drainq::producer {
namespace {

// Whether consumers would be told the same of both.
bool lease_alike(const wire::JobOptions& one, const wire::JobOptions& other) {
  if (&one == &other) return true;
  const auto is_same = [&](const JobOption& option) {
    return option.field.get(one) == option.field.get(other);
  };
  return std::ranges::all_of(leased_job_options, is_same) &&
         one.scheduled_at() == other.scheduled_at() && same_headers(one, other);
}

void copy_to_lease(const wire::JobOptions& options, wire::Lease& entry) {
  entry.set_scheduled_at(options.scheduled_at());
  if (!options.headers().empty()) *entry.mutable_headers() = options.headers();
  for (const JobOption& option : leased_job_options) {
    if (option.field.has(options)) option.in_lease.set(entry, option.field.get(options));
  }
}

}  // namespace

Lease& Shipment::lease_for(Job job) {
  if (previous_.chunk == job.chunk && previous_.part().queue == job.part().queue &&
      !previous_.state().suspect && !job.state().suspect) {
    return *previous_.state().lease;
  }
  Lease*& shared = leases_[{job.chunk, &jobs_.queues.get(job.queue())}];
  if (shared != nullptr && !job.state().suspect) return *shared;
  stored::Lease record;
  record.set_session(raw(session_.id));
  record.set_handshake(session_.handshake);
  record.set_consumer(session_.name);
  record.set_release(session_.release);
  record.set_owner(session_.owner);
  record.set_suspect(job.state().suspect);
  record.set_leased_at(meta_.unix_ms());
  Lease& lease = jobs_.leases.open(meta_.new_lease(), std::move(record), job);
  session_.last_lease = lease.token;
  if (!job.state().suspect) shared = &lease;
  return lease;
}

// On the wire, a run of jobs that differ only in their payloads is one entry.
bool Shipment::continues_entry(Job job, const Lease& lease) const {
  return !entry_bytes_.empty() && previous_.id + 1 == job.id &&
         entry_.token() == raw(lease.token) && previous_.batch() == job.batch() &&
         entry_.attempt() == job.state().attempts + 1 && !entry_.has_checkpoint() &&
         !job.state().checkpoint && entry_.has_steps() == job.state().stepped &&
         entry_.max_attempts() == job.max_attempts() &&
         lease_alike(previous_.options(), job.options());
}

void Shipment::begin_entry(Job job, const Lease& lease) {
  end_entry();
  entry_.Clear();
  entry_.set_token(raw(lease.token));
  entry_.set_queue(job.queue());
  entry_.set_first_job(job.id);
  entry_.set_attempt(job.state().attempts + 1);
  entry_.set_batch(jobs_.batches.name_of(job));
  entry_.set_max_attempts(job.max_attempts());
  entry_.set_submitted_at(job.submitted_at());
  entry_.set_has_steps(job.state().stepped);
  copy_to_lease(job.options(), entry_);
  if (job.state().checkpoint) entry_.set_checkpoint(jobs_.histories.checkpoint(job));
  entry_.SerializeToString(&entry_bytes_);
}

void Shipment::end_entry() {
  if (!entry_bytes_.empty()) append_field(push_, wire::Push::kLeasesFieldNumber, entry_bytes_);
  entry_bytes_.clear();
}

void Shipment::add(Job job) {
  Lease& lease = lease_for(job);
  parts_.lifecycle.start(job, lease);
  if (!continues_entry(job, lease)) begin_entry(job, lease);
  const std::string_view payload = jobs_.chunks.payload(job);
  append_field(entry_bytes_, wire::Lease::kPayloadsFieldNumber, payload);
  previous_ = job;

  ++session_.pushed_jobs;
  session_.pushed_bytes += payload.size() + entry_.checkpoint().size();  // As the consumer counts.
  if (push_.size() + entry_bytes_.size() >= limits::message_fill_bytes) send();
}

void Shipment::send() {
  end_entry();
  if (push_.empty()) return;
  std::string body;
  body.reserve(push_.size() + limits::name_bytes);
  append_field(body, wire::ToConsumer::kPushFieldNumber, push_);
  push_.clear();
  if (push_.capacity() > limits::mib) {
    push_.shrink_to_fit();
    entry_bytes_.shrink_to_fit();
  }
  parts_.process.send_buffer.tell(session_.route, session_.handshake, {}, std::move(body));
}

}  // namespace drainq::producer
