#include "producer/core/lifecycle/lifecycle.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// A first crash is free. From the second on a job runs apart from other suspects, so the three
// that then fail it were most likely its own doing.
constexpr std::uint32_t crashes_to_suspect = 2;
constexpr std::uint32_t crashes_to_fail = crashes_to_suspect + 3;

void keep_stderr_tail(wire::Run& run, std::size_t bytes) {
  if (run.stderr_tail().size() <= bytes) return;
  run.mutable_stderr_tail()->erase(0, run.stderr_tail().size() - bytes);
  run.set_stderr_cut(true);
}

// Our own consumer keeps within these limits, but nothing that is stored may depend on that.
void bound_reported(wire::Run& run) {
  if (run.end() < wire::Run::SUCCEEDED || run.end() > wire::Run::INTERRUPTED) {
    run.set_end(wire::Run::FAILED);
    run.set_error("the consumer's report does not say how the job ended");
  }
  if (run.output().size() > limits::output_bytes) {
    run.set_end(wire::Run::FAILED_FOR_GOOD);
    run.set_error("the output is larger than the limit of 16 MiB");
    run.clear_output();
  }
  if (run.error().size() > limits::error_bytes) run.mutable_error()->resize(limits::error_bytes);
  keep_stderr_tail(run, limits::stderr_bytes);
  run.clear_consumer();
}

void append_run(stored::History& history, wire::Run run) {
  constexpr int kept_runs = 20;
  run.clear_output();
  keep_stderr_tail(run, limits::error_bytes);
  if (run.ByteSizeLong() > 4 * limits::error_bytes) return;  // Only unknown fields can do that.
  *history.add_runs() = std::move(run);
  if (history.runs_size() > kept_runs) history.mutable_runs()->DeleteSubrange(0, 1);
}

// Adds `span`, as part of the one before if that is its neighbour and both are plain.
void append_span(std::vector<Span>& spans, const Span& span) {
  if (!spans.empty() && !spans.back().history && !span.history &&
      spans.back().last + 1 == span.first) {
    spans.back().last = span.last;
  } else {
    spans.push_back(span);
  }
}

}  // namespace

Lifecycle::Lifecycle(Books& books, std::uint64_t seed) : books_(books), random_(seed) {
  books.ledger.for_each(Table::sweeps, {}, {}, [&](const Row& row) { sweeps_[row.key.number]; });
}

stored::History Lifecycle::history_of(JobId job, bool exists) {
  return exists ? books_.ledger.get<stored::History>(Table::histories, numbered(job))
                : stored::History{};
}

void Lifecycle::admit(const Segment& segment, const Span& span) {
  books_.backlog.admit(segment, span);
  sweep_if_stopped(segment.batch(), span.first);
}

std::size_t Lifecycle::lease(const SegmentPtr& segment, const Span& span, std::uint64_t max_jobs,
                             std::size_t max_bytes, const Holder& holder, wire::Lease& out) {
  std::size_t bytes = books_.segments.take_payloads(
      *segment, span.first, span.first + std::min(span.size(), max_jobs) - 1, max_bytes,
      *out.mutable_payloads());
  const auto jobs = static_cast<std::size_t>(out.payloads_size());
  books_.backlog.pop(*segment, span, span.first + jobs - 1);

  const stored::History history = history_of(span.first, span.history);
  if (history.has_checkpoint_bytes()) {
    auto saved = books_.ledger.get<stored::Checkpoint>(Table::checkpoints, numbered(span.first));
    out.set_checkpoint(std::move(*saved.mutable_bytes()));
    bytes += out.checkpoint().size();
  }

  stored::Lease record;
  record.set_session(raw(holder.session));
  record.set_handshake(holder.handshake);
  record.set_consumer(holder.name);
  record.set_first(span.first);
  record.mutable_flags()->assign(
      jobs, static_cast<char>(span.history ? Lease::held | Lease::history : Lease::held));
  record.set_attempt(history.attempts() + 1);
  record.set_suspect(span.suspect);
  record.set_since(span.since);
  record.set_leased_at(books_.meta.unix_ms());
  const Lease& lease = books_.leases.add(books_.meta.new_lease(), std::move(record), segment);
  lease.queue.metrics.wait.observe_ms(static_cast<double>(books_.meta.now() - span.since), jobs);

  out.set_token(raw(lease.token));
  out.set_queue(segment->queue());
  out.set_first_job(span.first);
  out.set_attempt(lease.record.attempt());
  out.set_job_timeout_ms(segment->options().job_timeout_ms());
  return bytes;
}

void Lifecycle::report(wire::Reports& reports) {
  const SessionId session{reports.session()};
  std::map<LeaseToken, std::vector<Ending>> runs;
  Lease* lease = nullptr;
  std::vector<Ending>* of_lease = nullptr;

  std::uint64_t number = reports.first_number() - 1;
  for (wire::Report& report : *reports.mutable_reports()) {
    ++number;
    if (lease == nullptr || raw(lease->token) != report.lease()) {
      lease = books_.leases.find(session, report.lease());
      if (lease == nullptr) continue;
      of_lease = &runs[lease->token];
    }
    if (!lease->has(report.job(), Lease::held)) continue;
    if (report.has_run()) {
      bound_reported(*report.mutable_run());
      of_lease->push_back({report.job(), report.mutable_run()});
    } else if (report.body_case() == wire::Report::kCheckpoint) {
      save_checkpoint(*lease, report, number);
    }
  }
  for (auto& [token, endings] : runs) {
    end_runs(*books_.leases.find(session, raw(token)), std::move(endings));
  }

  for (const wire::Progress& progress : reports.progress()) {
    lease = books_.leases.find(session, progress.lease());
    if (lease != nullptr && lease->has(progress.job(), Lease::held)) {
      lease->progress[progress.job()] = progress.text().substr(0, limits::progress_bytes);
    }
  }
}

void Lifecycle::save_checkpoint(Lease& lease, wire::Report& report, std::uint64_t number) {
  if (report.checkpoint().size() > limits::checkpoint_bytes) return;
  const JobId job = report.job();
  stored::History history = history_of(job, lease.has(job, Lease::history));
  // An older checkpoint may still arrive, from a connection that was reset.
  if (history.checkpoint_lease() == report.lease() && history.checkpoint_report() >= number) return;
  history.set_checkpoint_lease(report.lease());
  history.set_checkpoint_report(number);
  history.set_checkpoint_bytes(report.checkpoint().size());
  stored::Checkpoint checkpoint;
  checkpoint.set_bytes(std::move(*report.mutable_checkpoint()));
  books_.ledger.put(Table::checkpoints, numbered(job), checkpoint);
  books_.ledger.put(Table::histories, numbered(job), history);
  books_.leases.mark(lease, job, Lease::history);
}

void Lifecycle::revoke(Lease& lease, wire::Run::End end, const std::function<bool(JobId)>& which) {
  std::deque<wire::Run> made;
  std::vector<Ending> runs;
  for (JobId job = lease.first(); job < lease.end(); ++job) {
    if (!lease.has(job, Lease::held) || !which(job)) continue;
    wire::Run* run = &made.emplace_back();
    run->set_end(end);
    run->set_finished_at(books_.meta.unix_ms());
    if (end == wire::Run::LOST) {
      run->set_started_at(lease.record.leased_at());
      run->set_error("its consumer died or went silent");
    }
    runs.push_back({job, run});
  }
  end_runs(lease, std::move(runs));
}

// Every lease of a job ends here, and the job becomes final or waits again.
void Lifecycle::end_runs(Lease& lease, std::vector<Ending> runs) {
  std::vector<Ending> finals;
  std::vector<Span> again;
  finals.reserve(runs.size());
  for (Ending& ending : runs) {
    const JobId job = ending.job;
    if (!lease.has(job, Lease::held)) continue;  // Reported twice in one message.
    if (is_last(lease, ending)) {
      finals.push_back(ending);
    } else {
      append_span(again, note_run(lease, ending));
    }
    books_.leases.release(lease, job);
  }

  const Segment& segment = *lease.segment;
  if (!finals.empty()) {
    finish(segment, lease.record.consumer(), std::move(finals));
    books_.backlog.release_group(segment);  // A lease has one job of a group at most.
  }
  for (const Span& span : again) {
    books_.backlog.schedule(segment, span);
    sweep_if_stopped(segment.batch(), span.first);
  }
}

// Whether the run makes its job final. If so, it is made fit to be the job's outcome.
bool Lifecycle::is_last(const Lease& lease, Ending& ending) {
  wire::Run& run = *ending.run;
  const bool has_history = lease.has(ending.job, Lease::history);
  const bool started = run.end() != wire::Run::HANDED_BACK;
  run.set_attempt(lease.record.attempt() - (started ? 0 : 1));

  QueueMetrics& metrics = lease.queue.metrics;
  if (run.end() == wire::Run::LOST) {
    ++metrics.crashes;
  } else if (!started || run.end() == wire::Run::INTERRUPTED) {
    ++metrics.hand_backs;
  } else {
    metrics.run.observe_ms(static_cast<double>(run.finished_at()) -
                           static_cast<double>(run.started_at()));
  }

  if (run.end() == wire::Run::SUCCEEDED) {
    if (has_history) {
      stored::History history = history_of(ending.job, true);
      history.clear_checkpoint_bytes();
      books_.ledger.put(Table::histories, numbered(ending.job), history);
      books_.ledger.erase(Table::checkpoints, numbered(ending.job));
    }
    return true;
  }
  if (lease.has(ending.job, Lease::cancelled)) {
    run.set_end(wire::Run::CANCELLED);
    run.set_error("cancelled");
    run.clear_exit_code();
    return true;
  }
  if (run.end() == wire::Run::LOST) {
    if (history_of(ending.job, has_history).crashes() + 1 < crashes_to_fail) return false;
    run.set_error(
        fmt::format("its consumer died or went silent {} times while holding this job; "
                    "the job may be what crashes it",
                    crashes_to_fail));
    return true;
  }
  return run.end() == wire::Run::FAILED_FOR_GOOD ||
         (run.end() == wire::Run::FAILED && run.attempt() >= max_attempts(*lease.segment));
}

// Records a run that will be followed by another, and returns the job as it is to wait.
Span Lifecycle::note_run(const Lease& lease, Ending& ending) {
  const JobId job = ending.job;
  wire::Run& run = *ending.run;
  Span span{job, job, lease.has(job, Lease::history), lease.record.suspect(), lease.record.since()};
  if (run.end() == wire::Run::HANDED_BACK) return span;

  stored::History history = history_of(job, span.history);
  span.since = books_.meta.now();
  if (run.end() == wire::Run::LOST) history.set_crashes(history.crashes() + 1);
  if (run.end() == wire::Run::FAILED) {
    const std::int64_t backoff = backoff_ms(*lease.segment, run.attempt());
    span.since += backoff;
    history.set_attempts(run.attempt());
    history.set_due(span.since);
    ++lease.queue.metrics.retries;
    note_retry(*lease.segment, ending, backoff);
  }
  run.set_consumer(lease.record.consumer());
  append_run(history, std::move(run));
  books_.ledger.put(Table::histories, numbered(job), history);
  span.history = true;
  span.suspect = history.crashes() >= crashes_to_suspect;
  return span;
}

std::int64_t Lifecycle::backoff_ms(const Segment& segment, std::uint32_t attempt) {
  const wire::JobOptions& options = segment.options();
  const auto first = static_cast<double>(
      options.has_backoff_ms() ? options.backoff_ms() : limits::default_backoff.count());
  const auto most = options.has_max_backoff_ms()
                        ? static_cast<double>(options.max_backoff_ms())
                        : std::max(first, double{limits::default_max_backoff.count()});
  // Up to a quarter more, so that jobs that failed together do not come back together.
  const double jitter = 1 + (static_cast<double>(random_() % 256) / 1024);
  const double doubled = std::ldexp(first, static_cast<int>(std::min(attempt - 1, 64U)));
  return static_cast<std::int64_t>(std::min(doubled * jitter, most));
}

void Lifecycle::note_retry(const Segment& segment, const Ending& ending, std::int64_t backoff_ms) {
  stored::Batch& batch = books_.batches.edit(segment.batch());
  batch.set_retries(batch.retries() + 1);
  if (batch.retries() > limits::notices) return;
  wire::RetryNotice& notice = *batch.add_first_retries();
  notice.set_job(ending.job);
  notice.set_payload_start(
      books_.segments.payload(segment, ending.job).substr(0, limits::preview_bytes));
  notice.set_error(ending.run->error().substr(0, 2 * limits::preview_bytes));
  notice.set_attempt(ending.run->attempt());
  notice.set_max_attempts(max_attempts(segment));
  notice.set_backoff_ms(backoff_ms);
}

void Lifecycle::finish(const Segment& segment, const std::string& consumer,
                       std::vector<Ending> endings) {
  stored::Batch& batch = books_.batches.edit(segment.batch());
  const std::uint64_t failed = batch.failed();
  books_.outcomes.record(segment, consumer, std::move(endings));
  if (batch.failed() > failed && batch.max_failures() > 0 &&
      batch.failed() >= batch.max_failures() && !batch.stopped()) {
    batch.set_stopped(true);
    sweep_if_stopped(segment.batch(), 0);
  }
}

void Lifecycle::cancel_waiting(const Segment& segment, JobId first, JobId last) {
  const bool stopped = books_.batches.get(segment.batch()).stopped();
  std::deque<wire::Run> made;
  std::vector<Ending> endings;
  bool held_group = false;
  for (const auto& removed : books_.backlog.remove(segment, first, last)) {
    held_group = held_group || removed.held_group;
    for (JobId job = removed.span.first; job <= removed.span.last; ++job) {
      wire::Run* run = &made.emplace_back();
      run->set_end(wire::Run::CANCELLED);
      run->set_error(stopped ? "cancelled: its batch reached --max-failures" : "cancelled");
      run->set_attempt(history_of(job, removed.span.history).attempts());
      run->set_finished_at(books_.meta.unix_ms());
      endings.push_back({job, run});
    }
  }
  if (!endings.empty()) finish(segment, {}, std::move(endings));
  if (held_group) books_.backlog.release_group(segment);
}

void Lifecycle::retry(const Segment& segment, Piece piece, const std::vector<JobId>& jobs) {
  std::map<JobId, stored::History> histories;
  books_.ledger.for_each(
      Table::histories, numbered(jobs.front()), numbered(jobs.back()),
      [&](const Row& row) { histories[row.key.number] = Ledger::read<stored::History>(row); });

  books_.outcomes.reopen(segment, piece, jobs);
  std::vector<Span> spans;
  for (const JobId job : jobs) {
    wire::Run& run = piece.run(job);
    if (run.end() != wire::Run::CANCELLED || run.started_at() != 0) {
      run.set_consumer(piece.outcomes->consumer());
      append_run(histories[job], std::move(run));
    }
    const auto history = histories.find(job);
    if (history != histories.end()) {
      history->second.clear_attempts();
      history->second.clear_crashes();
      history->second.clear_due();
      books_.ledger.put(Table::histories, numbered(job), history->second);
    }
    append_span(spans, {job, job, history != histories.end()});
  }
  books_.batches.edit(segment.batch()).set_stopped(false);
  for (const Span& span : spans) admit(segment, span);
}

void Lifecycle::sweep_if_stopped(BatchNumber batch, JobId from) {
  if (!books_.batches.get(batch).stopped()) return;
  const auto [sweep, added] = sweeps_.emplace(batch, from);
  sweep->second = std::min(sweep->second, from);
  if (added) books_.ledger.put(Table::sweeps, numbered(batch), stored::Mark{});
}

void Lifecycle::sweep() {
  const Budget budget{books_.ledger};
  while (!sweeps_.empty() && !budget.spent()) {
    auto& [batch, from] = *sweeps_.begin();
    const SegmentPtr segment = books_.segments.next_in(batch, from);
    if (segment && books_.batches.get(batch).stopped()) {
      from = segment->last() + 1;
      cancel_waiting(*segment, segment->first(), segment->last());
    } else {
      books_.ledger.erase(Table::sweeps, numbered(batch));
      sweeps_.erase(sweeps_.begin());
    }
  }
}

}  // namespace drainq::producer
