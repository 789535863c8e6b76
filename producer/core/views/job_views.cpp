#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "producer/core/ledger/refused.h"
#include "producer/core/views/views.h"

namespace drainq::producer {

Job require_job(Parts& parts, JobId id) {
  if (const Job job = parts.jobs.chunks.find(id); parts.jobs.batches.visible(job)) return job;
  const bool expired = id > 0 && id <= parts.meta.last_job();
  throw Refused{
      wire::Refusal::NOT_FOUND,
      fmt::format(
          "there is no job {}{}", id,
          expired
              ? " any more: it was deleted, its batch was older than --keep, or a restore lost it"
              : "")};
}

Job require_job(Parts& parts, JobId id, const std::string& queue, const std::string& key) {
  if (queue.empty() && key.empty()) return require_job(parts, id);
  if (id != 0 || key.empty()) {
    throw UsageError{"a job is named either by its id, or by its queue and key"};
  }
  check_name("queue", queue);
  if (const Job job = parts.jobs.keys.holder(queue, key)) return job;
  throw Refused{wire::Refusal::NOT_FOUND,
                fmt::format("queue {} has no job with the idempotency key '{}'", queue,
                            printable(key, limits::name_bytes))};
}

void describe_final_job(Job job, OutcomeReader& reader, wire::Job& out) {
  out.set_id(job.id);
  out.set_index(job.index());
  out.set_state(job.state().state());
  reader.read(job, *out.mutable_outcome());
  out.set_attempts(out.outcome().attempt());
}

void add_payload(Parts& parts, Job job, std::size_t max_bytes, wire::Job& out) {
  const std::string_view payload = parts.jobs.chunks.payload(job);
  out.set_payload(payload.data(), std::min(payload.size(), max_bytes));
  out.set_payload_cut(payload.size() > max_bytes);
}

void describe_job(Parts& parts, Job job, OutcomeReader& reader, wire::Job& out) {
  const JobState& state = job.state();
  out.set_batch(parts.jobs.batches.name_of(job));
  out.set_queue(job.queue());
  out.set_submitted_at(job.submitted_at());
  *out.mutable_options() = job.options();
  if (const std::string_view key = job.idempotency_key(); !key.empty()) {
    out.mutable_options()->set_idempotency_key(key.data(), key.size());
  }
  if (state.final()) {
    describe_final_job(job, reader, out);
    reader.name_consumer(job, *out.mutable_outcome());
    return;
  }
  out.set_id(job.id);
  out.set_index(job.index());
  out.set_state(state.state());
  if (const stored::History history = parts.jobs.histories.get(job); !history.runs().empty()) {
    *out.mutable_last_run() = *history.runs().rbegin();
  }
  const Lease* lease = state.lease;
  out.set_attempts(state.attempts + (lease != nullptr ? 1 : 0));
  if (lease == nullptr) {
    if (state.time > parts.meta.now() && state.time != StepRows::never) {
      out.set_due_at(parts.meta.to_unix(state.time));
    }
    return;
  }
  out.set_consumer(lease->record.consumer());
  out.set_release(lease->record.release());
  parts.sessions.prefetched(job) ? out.set_prefetched(true)
                                 : out.set_started_at(lease->record.leased_at());
  if (const auto progress = lease->progress.find(job.id); progress != lease->progress.end()) {
    out.set_progress(progress->second);
  }
}

void read_ahead_list(Parts& parts, std::span<const Job> jobs, OutcomeReader& reader) {
  if (!parts.ledger.remote()) return;
  parts.jobs.read_ahead(filtered(jobs, std::not_fn(&Job::final)), {.history = true});
  // Those of one job are read ahead anyway, which serves the next chunks too.
  if (jobs.size() > 1) reader.read_ahead(jobs);
}

void list_job(Parts& parts, Job job, OutcomeReader& reader, std::size_t payload_bytes,
              wire::Job& out) {
  describe_job(parts, job, reader, out);
  add_payload(parts, job, payload_bytes, out);
  if (out.has_outcome()) {
    // Swapped, not cleared: clearing would keep the memory until the page is sent.
    std::string{}.swap(*out.mutable_outcome()->mutable_output());
    std::string{}.swap(*out.mutable_outcome()->mutable_stderr_tail());
  }
}

}  // namespace drainq::producer
