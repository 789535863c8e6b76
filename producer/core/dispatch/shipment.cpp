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

// Returns how many bytes of text it has added.
std::size_t copy_to_lease(const wire::JobOptions& options, wire::Lease& entry) {
  entry.set_scheduled_at(options.scheduled_at());
  if (!options.headers().empty()) *entry.mutable_headers() = options.headers();
  std::size_t bytes = header_bytes(options);
  for (const JobOption& option : leased_job_options) {
    if (!option.field.has(options)) continue;
    const JobOption::Value value = option.field.get(options);
    option.in_lease.set(entry, value);
    bytes += value.text.size();
  }
  return bytes;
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
wire::Lease& Shipment::entry_for(Job job, const Lease& lease) {
  const JobState& state = job.state();
  const wire::JobOptions& options = job.options();
  if (message_ == nullptr) {
    arena_ = std::make_unique<Arena>();
    message_ = Arena::CreateMessage<wire::ToConsumer>(arena_.get());
  } else if (previous_.id + 1 == job.id && entry_->token() == raw(lease.token) &&
             previous_.batch() == job.batch() && entry_->attempt() == state.attempts + 1 &&
             !entry_->has_checkpoint() && !state.checkpoint &&
             entry_->max_attempts() == job.max_attempts() &&
             lease_alike(previous_.options(), options)) {
    return *entry_;
  }
  entry_ = message_->mutable_push()->add_leases();
  entry_->set_token(raw(lease.token));
  entry_->set_queue(job.queue());
  entry_->set_first_job(job.id);
  entry_->set_attempt(state.attempts + 1);
  entry_->set_batch(jobs_.batches.name_of(job));
  entry_->set_max_attempts(job.max_attempts());
  entry_->set_submitted_at(job.submitted_at());
  constexpr std::size_t numbers_bytes = 40;
  bytes_ +=
      numbers_bytes + job.queue().size() + entry_->batch().size() + copy_to_lease(options, *entry_);
  return *entry_;
}

void Shipment::add(Job job) {
  Lease& lease = lease_for(job);
  parts_.lifecycle.start(job, lease);
  wire::Lease& entry = entry_for(job, lease);
  const std::string_view payload = jobs_.chunks.payload(job);
  entry.add_payloads(payload.data(), payload.size());
  if (job.state().checkpoint) entry.set_checkpoint(jobs_.histories.checkpoint(job));
  previous_ = job;

  // As the consumer counts it.
  const std::size_t bytes = payload.size() + entry.checkpoint().size();
  ++session_.pushed_jobs;
  session_.pushed_bytes += bytes;
  bytes_ += bytes;
  if (bytes_ >= limits::message_fill_bytes) send();
}

void Shipment::send() {
  if (message_ == nullptr) return;
  parts_.process.send_buffer.tell(session_.route, session_.handshake,
                                  *std::exchange(message_, nullptr));
  arena_.reset();
  bytes_ = 0;
}

}  // namespace drainq::producer
