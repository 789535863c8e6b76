#include "producer/core/fleet/shipment.h"

#include <utility>

namespace drainq::producer {

Lease& Shipment::lease_for(Job job) {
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
wire::Lease& Shipment::entry_for(Job job, const Lease& lease) {
  const JobState& state = job.state();
  const wire::JobOptions& options = job.options();
  if (message_ == nullptr) {
    arena_ = std::make_unique<Arena>();
    message_ = Arena::CreateMessage<wire::ToConsumer>(arena_.get());
  } else if (previous_.id + 1 == job.id && entry_->token() == raw(lease.token) &&
             previous_.batch() == job.batch() && entry_->attempt() == state.attempts + 1 &&
             !entry_->has_checkpoint() && !state.checkpoint &&
             entry_->job_timeout_ms() == options.job_timeout_ms() &&
             entry_->max_attempts() == job.max_attempts() && entry_->group() == options.group() &&
             entry_->tenant() == options.tenant() &&
             entry_->traceparent() == options.traceparent() &&
             entry_->scheduled_at() == options.scheduled_at() &&
             entry_->with_results() == options.with_results() &&
             (previous_.state().part == state.part || same_headers(*entry_, options))) {
    return *entry_;
  }
  entry_ = message_->mutable_push()->add_leases();
  entry_->set_token(raw(lease.token));
  entry_->set_queue(job.queue());
  entry_->set_first_job(job.id);
  entry_->set_attempt(state.attempts + 1);
  entry_->set_job_timeout_ms(options.job_timeout_ms());
  entry_->set_batch(jobs_.batches.name_of(job));
  entry_->set_max_attempts(job.max_attempts());
  if (!options.group().empty()) entry_->set_group(options.group());
  if (!options.tenant().empty()) entry_->set_tenant(options.tenant());
  if (!options.traceparent().empty()) entry_->set_traceparent(options.traceparent());
  entry_->set_scheduled_at(options.scheduled_at());
  entry_->set_with_results(options.with_results());
  entry_->set_submitted_at(job.submitted_at());
  if (!options.headers().empty()) *entry_->mutable_headers() = options.headers();
  constexpr std::size_t numbers_bytes = 40;
  bytes_ += numbers_bytes + job.queue().size() + entry_->batch().size() + options.group().size() +
            options.tenant().size() + options.traceparent().size() + header_bytes(options);
  return *entry_;
}

void Shipment::add(Job job) {
  Lease& lease = lease_for(job);
  lifecycle_.start(job, lease);
  wire::Lease& entry = entry_for(job, lease);
  const std::string_view payload = jobs_.chunks.payload(job);
  entry.add_payloads(payload.data(), payload.size());
  if (job.state().checkpoint) entry.set_checkpoint(jobs_.histories.checkpoint(job));
  previous_ = job;

  // Without the headers: a consumer that ignores them would find its credit dwindle.
  const std::size_t bytes = payload.size() + entry.checkpoint().size();
  ++session_.pushed_jobs;
  session_.pushed_bytes += bytes;
  bytes_ += bytes;
  if (bytes_ >= limits::message_fill_bytes) send();
}

void Shipment::send() {
  if (message_ == nullptr) return;
  outbox_.tell(session_.route, session_.handshake, *std::exchange(message_, nullptr));
  arena_.reset();
  bytes_ = 0;
}

}  // namespace drainq::producer
