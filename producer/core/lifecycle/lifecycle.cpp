#include "producer/core/lifecycle/lifecycle.h"

#include <spdlog/fmt/fmt.h>

#include <deque>
#include <string_view>
#include <tuple>
#include <utility>

#include "producer/core/lifecycle/policy.h"

namespace drainq::producer {

void Lifecycle::admit(Job job) {
  if (job.stand_in()) {
    jobs_.chunks.edit(job).place = Place::blocked;  // In no list: only the graph leads to it.
  } else {
    backlog_.admit(job);
  }
  sweep_if_stopped(job);
}

void Lifecycle::sweep_if_stopped(Job job) {
  if (!job.single() && jobs_.batches.get(job.batch()).stopped())
    pending_cancels_.stop(job.batch(), job.id);
}

void Lifecycle::start(Job job, Lease& lease) {
  backlog_.start(job);
  jobs_.leases.hold(lease, job);
  lease.queue.metrics.wait.observe_ms(static_cast<double>(meta_.now() - job.state().time));
  if (!job.state().suspect) return;
  const auto [alone_ms, clears] = last_chance(jobs_.histories.get(job));
  lease.holding.alone_until = meta_.now() + alone_ms;
  if (clears) lease.cleared_at = lease.holding.alone_until;
}

void Lifecycle::report(std::span<Reported> messages, std::size_t most_bytes) {
  struct Checkpoint {
    wire::Report* report;
    std::uint64_t number;
  };
  std::vector<Ending> runs;
  std::vector<Checkpoint> checkpoints;
  std::vector<Job> checkpointed;

  for (auto& [reports, sender, taken] : messages) {
    const SessionId session{reports->session()};
    Lease* lease = nullptr;
    const auto held = [&](const auto& about) {
      if (lease == nullptr || raw(lease->token) != about.lease()) {
        lease = jobs_.leases.find(session, about.lease());
      }
      return lease != nullptr ? lease->job(about.job()) : Job{};
    };
    std::uint64_t number = reports->first_number() - 1;
    for (wire::Report& report : *reports->mutable_reports()) {
      ++number;
      const Job job = held(report);
      if (!job) continue;
      if (report.run().output().size() + report.checkpoint().size() > most_bytes) {
        if (report.has_run()) Leases::mark_report_deferred(job);
        taken = false;
      } else if (report.has_run()) {
        bound_reported(*report.mutable_run());
        runs.push_back({job, report.mutable_run()});
      } else if (report.has_checkpoint() &&
                 report.checkpoint().size() <= limits::checkpoint_bytes) {
        checkpoints.push_back({&report, number});
        checkpointed.push_back(job);
      }
    }
    for (const wire::Progress& progress : reports->progress()) {
      if (held(progress)) {
        lease->progress[progress.job()] = progress.text().substr(0, limits::progress_bytes);
      }
    }
  }

  jobs_.read_ahead(checkpointed, {.history = true});
  for (std::size_t i = 0; i < checkpoints.size(); ++i) {
    const auto [report, number] = checkpoints[i];
    jobs_.histories.save_checkpoint(checkpointed[i], report->lease(), number,
                                    std::move(*report->mutable_checkpoint()));
  }
  end_runs(runs);
}

void Lifecycle::revoke(std::span<const Job> jobs, wire::Run::End end) {
  std::deque<wire::Run> made;
  std::vector<Ending> runs;
  for (const Job job : jobs) {
    wire::Run* run = &made.emplace_back();
    run->set_end(end);
    run->set_finished_at(meta_.unix_ms());
    if (end == wire::Run::LOST) {
      run->set_started_at(job.state().lease->record.leased_at());
      run->set_error("its consumer died or went silent");
    }
    runs.push_back({job, run});
  }
  end_runs(runs);
}

// Every lease of a job ends here, and the job becomes final or waits again.
void Lifecycle::end_runs(const std::vector<Ending>& runs) {
  std::vector<Job> ended;
  std::vector<Job> troubled;
  std::vector<Job> failed;
  ended.reserve(runs.size());
  for (const auto& [job, run] : runs) {
    ended.push_back(job);
    if (run->end() != wire::Run::SUCCEEDED) troubled.push_back(job);
    if (run->end() == wire::Run::FAILED && !job.single()) failed.push_back(job);
  }
  jobs_.read_ahead(ended, {.batch = true});
  jobs_.read_ahead(troubled, {.history = true});
  jobs_.read_ahead(failed, {.payload = true});
  backlog_.read_ahead(troubled);

  std::map<LeaseToken, std::vector<Ending>> finals;
  std::vector<Job> expired;
  for (const Ending& ending : runs) {
    const Job job = ending.job;
    const Lease* lease = job.state().lease;
    if (lease == nullptr) continue;  // Reported twice.
    observe(ending);
    if (is_last(ending)) {
      finals[lease->token].push_back(ending);
      jobs_.leases.release(job);
    } else {
      const std::int64_t since = note_run(ending);
      jobs_.leases.release(job);
      backlog_.schedule(job, since);
      sweep_if_stopped(job);
      if (job.expired(meta_.now())) expired.push_back(job);
    }
  }
  cancel(expired);
  for (auto& [token, endings] : finals) {
    finish(jobs_.leases.find(raw(token))->record, std::move(endings));
  }
}

void Lifecycle::observe(const Ending& ending) {
  const wire::Run& run = *ending.run;
  const JobState& state = ending.job.state();
  jobs_.news.ended.push_back({state.lease, ending.job.id,
                              state.stopping ? wire::Run::INTERRUPTED : run.end(),
                              state.attempts == 0 && !state.suspect, !ending.job.has_run()});
  QueueMetrics& metrics = state.lease->queue.metrics;
  if (run.end() == wire::Run::LOST) {
    ++metrics.crashes;
  } else if (run.end() == wire::Run::HANDED_BACK || run.end() == wire::Run::INTERRUPTED) {
    ++metrics.hand_backs;
  } else if (!is_pause(run.end())) {
    metrics.run.observe_ms(static_cast<double>(run.finished_at()) -
                           static_cast<double>(run.started_at()));
    metrics.recent.observe(meta_.now(), run.end() != wire::Run::SUCCEEDED);
    if (run.end() == wire::Run::SUCCEEDED) return;
    metrics.last_error.assign(run.error(), 0, 2 * limits::preview_bytes);
    metrics.last_error_at = meta_.unix_ms();
    metrics.last_error_job = ending.job.id;
  }
}

// Those that still count against a running job.
std::uint32_t Lifecycle::crashes_before(Job job, const stored::History& history) {
  const std::int64_t cleared_at = job.state().lease->cleared_at;
  return cleared_at != 0 && cleared_at <= meta_.now() ? 0 : history.crashes();
}

// Whether the run makes its job final. If so, it is made fit to be the job's outcome.
bool Lifecycle::is_last(const Ending& ending) {
  const auto [job, run] = ending;
  run->set_attempt(job.state().attempts + (run->end() == wire::Run::HANDED_BACK ? 0 : 1));
  if (run->end() == wire::Run::SUCCEEDED) {
    jobs_.histories.drop_checkpoint(job);
    return true;
  }
  if (job.state().stopping) {
    run->set_end(wire::Run::CANCELLED);
    run->set_error("cancelled");
    run->clear_exit_code();
    return true;
  }
  if (job.options().at_most_once() &&
      (run->cut_short() || run->end() == wire::Run::LOST || run->end() == wire::Run::INTERRUPTED)) {
    run->set_error(fmt::format("{}; it is at-most-once, and so is not run again",
                               run->error().empty() ? "it was interrupted" : run->error()));
    return true;
  }
  if (run->end() == wire::Run::LOST) {
    if (crashes_before(job, jobs_.histories.get(job)) + 1 < crashes_to_fail) return false;
    run->set_error(
        fmt::format("its consumer died or went silent {} times while holding this job; "
                    "the job may be what crashes it",
                    crashes_to_fail));
    return true;
  }
  return run->end() == wire::Run::FAILED_FOR_GOOD ||
         (run->end() == wire::Run::FAILED && run->attempt() >= job.max_attempts());
}

// Records a run that will be followed by another, and returns from when that may be.
std::int64_t Lifecycle::note_run(const Ending& ending) {
  const auto [job, run] = ending;
  if (run->end() == wire::Run::HANDED_BACK) return job.state().time;

  Lease& lease = *job.state().lease;
  stored::History history = jobs_.histories.get(job);
  history.set_crashes(crashes_before(job, history) + (run->end() == wire::Run::LOST ? 1 : 0));
  JobState& state = jobs_.chunks.edit(job);
  state.suspect = history.crashes() >= crashes_to_suspect;
  std::int64_t backoff = 0;
  if (run->end() == wire::Run::FAILED) {
    backoff = backoff_ms(job.options(), run->attempt(), random_());
    state.attempts = run->attempt();
    ++lease.queue.metrics.retries;
    note_retry(ending, backoff, history);
  }
  if (run->end() == wire::Run::SNOOZED) {
    backoff = static_cast<std::int64_t>(run->snooze_ms());
    backlog_.snooze(job, run->snooze_scope(), meta_.now() + backoff);
  }
  state.awaits = Awaits::nothing;
  if (run->end() == wire::Run::SUSPENDED) {
    const wire::Suspension& waits = run->suspension();
    backoff = std::clamp(waits.due(), meta_.now(), limits::latest_time) - meta_.now();
    state.awaits = waits.for_signal()     ? Awaits::signal
                   : waits.for_children() ? Awaits::children
                                          : Awaits::time;
  }
  run->set_consumer(lease.record.consumer());
  run->set_release(lease.record.release());
  Histories::append(history, std::move(*run));
  jobs_.histories.put(job, history);
  return meta_.now() + backoff;
}

void Lifecycle::note_retry(const Ending& ending, std::int64_t backoff_ms,
                           stored::History& history) {
  const Job job = ending.job;
  const auto count = [](auto& record) {
    record.set_retries(record.retries() + 1);
    return record.retries() <= limits::notices ? record.add_first_retries() : nullptr;
  };
  jobs_.news.retried.push_back(job.batch());
  wire::RetryNotice* notice =
      job.single() ? count(history) : count(jobs_.batches.edit(job.batch()));
  if (notice == nullptr) return;
  notice->set_job(job.id);
  // A Single's is added when its batch is described.
  if (!job.single()) notice->set_payload_start(jobs_.chunks.preview(job));
  notice->set_error(ending.run->error().substr(0, 2 * limits::preview_bytes));
  notice->set_attempt(ending.run->attempt());
  notice->set_max_attempts(job.max_attempts());
  notice->set_backoff_ms(backoff_ms);
}

// The jobs are of one chunk, and neither wait nor run any more.
void Lifecycle::finish(const stored::Lease& under, std::vector<Ending> endings) {
  for (const Ending& ending : endings) backlog_.finished(ending.job);
  jobs_.outcomes.record(under, endings);
  for (const Ending& ending : endings) {
    const Job job = ending.job;
    if (job.single()) {
      kept_.set(job);
    } else if (job.state().place == Place::failed) {
      stored::Batch& batch = jobs_.batches.edit(job.batch());
      if (batch.max_failures() == 0 || batch.failed() < batch.max_failures() || batch.stopped()) {
        continue;
      }
      batch.set_stopped(true);
      pending_cancels_.stop(job.batch(), 0);
    }
  }
}

void Lifecycle::cancel(std::span<const Job> waiting, const std::string& error) {
  if (waiting.empty()) return;
  jobs_.read_ahead(waiting, {.batch = true});
  backlog_.read_ahead(waiting);
  Arena arena;
  std::map<JobId, std::vector<Ending>> by_chunk;
  for (const Job job : waiting) {
    if (!job.stand_in()) backlog_.remove(job);
    const bool stopped = !job.single() && jobs_.batches.get(job.batch()).stopped();
    auto* run = Arena::CreateMessage<wire::Run>(&arena);
    run->set_end(wire::Run::CANCELLED);
    run->set_error(job.expired(meta_.now()) ? "expired"
                   : stopped                ? "cancelled: its batch reached --max-failures"
                                            : error.c_str());
    run->set_attempt(job.state().attempts);
    run->set_finished_at(meta_.unix_ms());
    by_chunk[job.chunk->first()].push_back({job, run});
  }
  for (auto& [first, endings] : by_chunk) finish({}, std::move(endings));
}

void Lifecycle::read_ahead_retry(std::span<const Job> jobs) {
  kept_.read_ahead_clear(filtered(jobs, &Job::single));
  jobs_.read_ahead(jobs, {.history = true});
  backlog_.read_ahead(jobs);
}

void Lifecycle::reopen(Job job, OutcomeReader& reader) {
  wire::Run run = reader.run(job);
  const bool ran = run.end() != wire::Run::CANCELLED || run.started_at() != 0;
  if ((ran || job.state().history) && !job.stand_in()) {
    stored::History history = jobs_.histories.get(job);
    reader.name_consumer(job, run);
    if (ran) Histories::append(history, std::move(run));
    history.clear_crashes();
    jobs_.histories.put(job, history);
  }
  jobs_.outcomes.reopen(job, reader);
  jobs_.chunks.edit(job).unmet = false;
  if (job.single()) kept_.clear(job);
  if (job.dependent()) jobs_.news.graph.dependent_sets.push_back(job.part().first);
}

void Lifecycle::revive(std::span<const Job> jobs) {
  if (jobs.empty()) return;
  OutcomeReader reader{ledger_, OutcomeReader::Outputs::small};
  if (jobs.size() > 1) reader.read_ahead(jobs);
  read_ahead_retry(jobs);
  std::vector<Job> expired;  // Their timers went off while they were cancelled.
  for (const Job job : jobs) {
    // Only a stand-in comes back from a failure, and that may be what stopped its batch.
    if (job.state().place == Place::failed) jobs_.batches.resume(job);
    reopen(job, reader);
    admit(job);
    if (job.expired(meta_.now())) expired.push_back(job);
  }
  jobs_.outcomes.rewrite(reader);
  cancel(expired);
}

void Lifecycle::retry(Job job, OutcomeReader& reader) {
  reopen(job, reader);
  jobs_.batches.resume(job);
  jobs_.chunks.edit(job).revived = job.expires() && job.expiry() <= meta_.now();
  admit(job);
  pending_cancels_.spare(job);
}

std::size_t Lifecycle::copy_endings(std::span<const Job> stand_ins, std::span<const Job> holders) {
  if (stand_ins.empty()) return 0;
  OutcomeReader reader{ledger_};
  reader.read_ahead(holders);
  std::deque<wire::Run> runs;
  // By their chunk, and the consumer and release that ran their holder.
  std::map<std::tuple<JobId, std::string_view, std::string_view>, std::vector<Ending>> rows;
  Budget{ledger_}.work_through(stand_ins, [&](Job job) {
    const Job holder = holders[runs.size()];
    const stored::Outcomes& row = reader.row(holder).record;
    wire::Run& run = runs.emplace_back(reader.run(holder));
    ledger_.charge(run.ByteSizeLong());
    rows[{job.chunk->first(), row.consumer(), row.release()}].push_back({job, &run});
    jobs_.chunks.edit(job).unmet = true;
  });
  for (auto& [key, endings] : rows) {
    stored::Lease under;
    under.set_consumer(std::string{std::get<1>(key)});
    under.set_release(std::string{std::get<2>(key)});
    finish(under, std::move(endings));
  }
  return runs.size();
}

void Lifecycle::sweep() {
  pending_cancels_.lapse();
  cancel(backlog_.expired(Budget{ledger_}));
  for (const Budget budget{ledger_}; pending_cancels_.sweeping() && !budget.spent();)
    cancel(pending_cancels_.sweep());
}

BatchNumber Lifecycle::promote(Job job) {
  if (job.state().final()) kept_.clear(job);
  const BatchNumber batch = jobs_.batches.promote(job);
  if (job.state().lease != nullptr) jobs_.leases.count_running(job, 1);
  if (job.state().final()) jobs_.outcomes.log(batch, IdSet::range(job.id, job.id));
  return batch;
}

}  // namespace drainq::producer
