#include "producer/core/views/job_views.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <vector>

#include "common/text/text.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/status/neighbours.h"

namespace drainq::producer {

Job JobViews::require(JobId id) {
  if (const Job job = jobs_.chunks.find(id); jobs_.batches.visible(job)) return job;
  const bool expired = id > 0 && id <= meta_.last_job();
  throw Refused{
      wire::Refusal::NOT_FOUND,
      fmt::format(
          "there is no job {}{}", id,
          expired
              ? " any more: it was deleted, its batch was older than --keep, or a restore lost it"
              : "")};
}

Job JobViews::require(const wire::Show& request) {
  if (request.queue().empty() && request.key().empty()) return require(request.id());
  if (request.id() != 0 || request.key().empty()) {
    throw UsageError{"a job is named either by its id, or by its queue and key"};
  }
  check_name("queue", request.queue());
  if (const Job job = jobs_.keys.holder(request.queue(), request.key())) return job;
  throw Refused{wire::Refusal::NOT_FOUND,
                fmt::format("queue {} has no job with the idempotency key '{}'", request.queue(),
                            printable(request.key(), limits::name_bytes))};
}

void JobViews::final_job(Job job, OutcomeReader& reader, wire::Job& out) {
  out.set_id(job.id);
  out.set_index(job.index());
  out.set_state(job.state().state());
  out.mutable_outcome()->Swap(&reader.run(job));
  out.set_attempts(out.outcome().attempt());
}

void JobViews::set_payload(Job job, std::size_t max_bytes, wire::Job& out) {
  const std::string_view payload = jobs_.chunks.payload(job);
  out.set_payload(payload.data(), std::min(payload.size(), max_bytes));
  out.set_payload_cut(payload.size() > max_bytes);
}

void JobViews::describe(Job job, OutcomeReader& reader, wire::Job& out) {
  const JobState& state = job.state();
  out.set_batch(jobs_.batches.name_of(job));
  out.set_queue(job.queue());
  out.set_submitted_at(job.submitted_at());
  *out.mutable_options() = job.options();
  if (const std::string_view key = job.idempotency_key(); !key.empty()) {
    out.mutable_options()->set_idempotency_key(key.data(), key.size());
  }
  if (state.final()) {
    final_job(job, reader, out);
    reader.name_consumer(job, *out.mutable_outcome());
    return;
  }
  out.set_id(job.id);
  out.set_index(job.index());
  out.set_state(state.state());
  if (const stored::History history = jobs_.histories.get(job); !history.runs().empty()) {
    *out.mutable_last_run() = *history.runs().rbegin();
  }
  const Lease* lease = state.lease;
  out.set_attempts(state.attempts + (lease != nullptr ? 1 : 0));
  if (lease == nullptr) {
    if (state.time > meta_.now()) out.set_due_at(meta_.to_unix(state.time));
    return;
  }
  out.set_consumer(lease->record.consumer());
  out.set_release(lease->record.release());
  sessions_.prefetched(job) ? out.set_prefetched(true)
                            : out.set_started_at(lease->record.leased_at());
  if (const auto progress = lease->progress.find(job.id); progress != lease->progress.end()) {
    out.set_progress(progress->second);
  }
}

void JobViews::foresee_list(std::span<const Job> jobs, OutcomeReader& reader) {
  if (!ledger_.remote()) return;
  std::vector<Job> unfinished;
  std::ranges::copy_if(jobs, std::back_inserter(unfinished),
                       [](Job job) { return !job.state().final(); });
  jobs_.histories.foresee(unfinished);
  // Those of one job are read ahead anyway, which serves the next chunks too.
  if (jobs.size() > 1) reader.foresee(jobs);
}

void JobViews::list(Job job, OutcomeReader& reader, std::size_t payload_bytes, wire::Job& out) {
  describe(job, reader, out);
  set_payload(job, payload_bytes, out);
  if (out.has_outcome()) {
    // Swapped, not cleared: clearing would keep the memory until the page is sent.
    std::string{}.swap(*out.mutable_outcome()->mutable_output());
    std::string{}.swap(*out.mutable_outcome()->mutable_stderr_tail());
  }
}

void JobViews::show(Job job, const wire::Show& request, Arena& arena, wire::Job& out) {
  OutcomeReader reader{ledger_, arena};
  describe(job, reader, out);
  const std::size_t most = request.max_bytes() != 0 ? request.max_bytes() : limits::message_bytes;
  if (!request.omit_payload()) set_payload(job, most, out);
  if (out.outcome().output().size() > most) {
    out.mutable_outcome()->mutable_output()->resize(most);
    out.set_output_cut(true);
  }

  const JobState& state = job.state();
  const stored::History history = jobs_.histories.get(job);
  *out.mutable_runs() = history.runs();
  out.set_crashes(history.crashes() + (out.outcome().end() == wire::Run::LOST ? 1 : 0));
  if (state.checkpoint) out.set_checkpoint_bytes(history.checkpoint_bytes());
  describe_neighbours(graph_, jobs_, job, out);
  if (!state.waiting() || out.blocked_by() == wire::BLOCKER_DEPENDENCY) return;
  wire::Blocker cause = blocker(job.queue());
  if (cause == wire::BLOCKER_NONE || cause == wire::BLOCKER_TENANT) {
    const bool held =
        tenants_.allowance(jobs_.queues.get(job.queue()), job.options().tenant()) == 0;
    cause = held ? wire::BLOCKER_TENANT : wire::BLOCKER_NONE;
  }
  out.set_blocked_by(state.time > meta_.now()        ? wire::BLOCKER_DELAY
                     : state.place == Place::grouped ? wire::BLOCKER_GROUP
                                                     : cause);
}

wire::Blocker JobViews::blocker(const std::string& queue_name) {
  const Queue* queue = jobs_.queues.find(queue_name);
  if (queue == nullptr) return wire::BLOCKER_NONE;
  if (queue->record.paused()) return wire::BLOCKER_PAUSED;
  if (queue->waiting() == 0) return wire::BLOCKER_NONE;
  if (!sessions_.serves(queue_name)) return wire::BLOCKER_NO_CONSUMER;
  if (queue->record.snoozed_until() > meta_.now()) return wire::BLOCKER_SNOOZE;
  if (queue->runnable() == 0 ? queue->record.parked() > 0 : queue->tenants_held) {
    return wire::BLOCKER_TENANT;
  }
  if (queue->runnable() == 0) {
    if (queue->record.blocked() > 0) return wire::BLOCKER_DEPENDENCY;
    return queue->record.grouped() > 0 ? wire::BLOCKER_GROUP : wire::BLOCKER_DELAY;
  }
  if (queue->record.breaker_open()) return wire::BLOCKER_BREAKER;
  if (queue->at_concurrency()) return wire::BLOCKER_CONCURRENCY;
  return queue->record.rate() > 0 && queue->tokens_at(meta_.now()) < 1 ? wire::BLOCKER_RATE
                                                                       : wire::BLOCKER_NONE;
}

}  // namespace drainq::producer
