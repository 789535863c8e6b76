#include "producer/cli/output/follower.h"

#include <spdlog/fmt/fmt.h>

#include <map>
#include <utility>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/output/wording.h"
#include "producer/client/operations.h"
#include "producer/format/json_output.h"

namespace drainq::cli {
namespace {

// Waits that are part of normal running are explained only after so long without a result. One is
// for a consumer that was started a moment ago.
constexpr std::chrono::milliseconds stall{1500};

bool is_routine(wire::Blocker blocker) {
  return blocker == wire::BLOCKER_GROUP || blocker == wire::BLOCKER_DELAY ||
         blocker == wire::BLOCKER_NO_CONSUMER;
}

}  // namespace

void pass_on_stderr(Console& console, const wire::Job& job, std::string_view text) {
  if (text.empty()) return;
  console.flush();
  if (job.outcome().stderr_cut()) {
    console.say(fmt::format("the stderr of job {} was cut; its last {} KiB follow", job.id(),
                            limits::stderr_bytes / limits::kib));
  }
  console.write_stderr(text);
}

void Follower::start(const std::string& batch) {
  if (options_.wait && !submitting_) {
    catch_up(connection_.call(client::batch_lookup(batch)).results().batch());
  }
  wire::Results query;
  query.set_batch(batch);
  query.set_order(options_.unordered ? wire::Results::FINISHED
                  : options_.wait    ? wire::Results::SUBMITTED
                                     : wire::Results::SUBMITTED_SKIPPING);
  query.set_cursor(reader_ ? reader_->query().cursor() : 0);
  query.set_hold_ms(options_.wait ? client::hold_ms : 0);
  query.set_only_failed(options_.failed);
  query.set_payloads(options_.payloads);
  query.set_brief(!console_.json());
  reader_.emplace(connection_, std::move(query));
}

void Follower::expect(std::optional<std::uint64_t> total,
                      const std::optional<wire::Batch>& resumed) {
  submitting_ = true;
  total_ = total;
  if (options_.wait && !options_.printer && resumed) catch_up(*resumed);
}

void Follower::stop_waiting() {
  options_.wait = false;
  if (reader_) start(reader_->query().batch());
}

bool Follower::is_done() const {
  return reader_ && reader_->is_done() && printed_ == page_->jobs_size();
}

std::shared_ptr<wire::ResultsPage> Follower::take_page() try {
  return reader_ ? reader_->take() : nullptr;
} catch (const client::NotFound&) {
  if (!page_->has_batch()) throw;
  throw client::NotFound(fmt::format(
      "batch {} has gone while its results were read: it was deleted, or the producer's --keep is "
      "too short for this reader",
      page_->batch().name()));
}

void Follower::step() {
  if (printed_ == page_->jobs_size()) {
    auto page = take_page();
    if (!page) return console_.flush();
    page_ = std::move(page);
    printed_ = 0;
    if (!page_->jobs().empty()) last_result_ = Clock::now();
    const auto& retries = page_->batch().first_retries();
    while (options_.wait && !options_.printer && std::cmp_less(retries_passed_, retries.size())) {
      tell_retry(retries[static_cast<int>(retries_passed_++)]);
    }
  }
  while (printed_ < page_->jobs_size()) print(page_->jobs(printed_++));
  console_.flush();
  if (!options_.wait || reader_->is_done()) return;
  tell_stall();
  draw_progress();
}

void Follower::run() {
  for (step(); !is_done(); step()) connection_.wait();
}

void Follower::follow_job(std::uint64_t id) {
  wire::Show request;
  request.set_id(id);
  auto job = std::move(*connection_.call(request).mutable_job());
  request.set_hold_ms(client::hold_ms);
  request.set_omit_payload(true);
  auto payload = std::move(*job.mutable_payload());
  while (!format::is_final(job.state())) {
    if (job.blocked_by() != wire::BLOCKER_NO_CONSUMER || Clock::now() - started_ > stall) {
      explain(job.blocked_by(), job.queue());
    }
    job = std::move(*connection_.call(request).mutable_job());
  }
  job.set_payload(std::move(payload));
  job.set_payload_cut(false);

  auto& batch = *page_->mutable_batch();
  batch.set_name(job.batch());
  batch.set_queue(job.queue());
  batch.mutable_counts()->set_succeeded(job.state() == wire::STATE_SUCCEEDED ? 1 : 0);
  batch.mutable_counts()->set_failed(job.state() == wire::STATE_FAILED ? 1 : 0);
  batch.mutable_counts()->set_cancelled(job.state() == wire::STATE_CANCELLED ? 1 : 0);
  if (!options_.failed || job.state() == wire::STATE_FAILED) print(job);
  console_.flush();
}

void Follower::print(const wire::Job& job) {
  if (options_.printer) return options_.printer(job);
  auto& out = console_.out();
  const auto& outcome = job.outcome();
  if (console_.json()) {
    console_.print_json(job,
                        format::JobFields{.payload = options_.payloads, .batch = &page_->batch()});
  } else if (options_.payloads) {
    out.append(job.payload()) += options_.null ? '\0' : '\n';
  } else if (job.state() == wire::STATE_SUCCEEDED || options_.failed) {
    out += outcome.output();
  }

  if (options_.job_stderr && !console_.json()) pass_on_stderr(console_, job, outcome.stderr_tail());
  if (job.state() != wire::STATE_SUCCEEDED) ++passed_unsuccessful_;
  if (job.state() == wire::STATE_FAILED) tell_failure(job);
  // The first reason that the user may not know. That of --max-failures is told at the end.
  if (job.state() == wire::STATE_CANCELLED && outcome.error() != "cancelled" && options_.wait &&
      !console_.json() && !page_->batch().stopped() && !std::exchange(told_cancelled_, true)) {
    console_.remark(fmt::format("job {} ({}): {}", job.id(), preview(job.payload()),
                                printable(outcome.error())));
  }
}

void Follower::tell_failure(const wire::Job& job) {
  if (++failures_ > limits::notices) return;
  console_.remark(
      fmt::format("job {} ({}) failed{}: {}", job.id(), preview(job.payload()),
                  job.attempts() > 1 ? fmt::format(" after {} attempts", job.attempts()) : "",
                  printable(job.outcome().error())));
  const bool left_out = !console_.json() && !options_.failed && !options_.payloads;
  if (left_out && !job.outcome().output().empty() && !std::exchange(told_left_out_, true)) {
    console_.say("a failed job's stdout is left out; --failed or --json prints it");
  }
}

// A batch keeps its first notices for good. Of those from before this command, only a job's latest
// can still be true, and only while the job waits after that attempt.
void Follower::catch_up(const wire::Batch& earlier) {
  std::map<std::uint64_t, const wire::RetryNotice*> latest;
  for (const wire::RetryNotice& retry : earlier.first_retries()) latest[retry.job()] = &retry;
  for (const auto& [id, retry] : latest) {
    try {
      const wire::Job job = connection_.call(client::job_lookup(id)).job();
      if (job.state() != wire::STATE_WAITING || job.attempts() != retry->attempt()) continue;
    } catch (const client::NotFound&) {
      continue;  // It has ended and expired.
    }
    tell_retry(*retry);
  }
  retries_passed_ = earlier.retries();
}

void Follower::tell_retry(const wire::RetryNotice& retry) {
  console_.say(fmt::format("job {} ({}) will retry in {}, after attempt {} of {}: {}", retry.job(),
                           preview(retry.payload_start()), describe_ms(retry.backoff_ms()),
                           retry.attempt(), retry.max_attempts(), printable(retry.error())));
}

void Follower::tell_stall() {
  const auto& batch = page_->batch();
  const auto blocker = batch.blocked_by();
  const bool stalled = Clock::now() - last_result_ > stall;
  if (batch.counts().waiting() != 0 &&
      (!is_routine(blocker) || (stalled && batch.counts().running() == 0))) {
    explain(blocker, batch.queue());
  }
  const bool idle = batch.counts().waiting() + batch.counts().running() == 0;
  if (stalled && idle && !batch.sealed() && !submitting_ && !std::exchange(told_open_, true)) {
    console_.say(
        fmt::format("batch {0} waits for more input. If its submitter is gone, run that again with "
                    "--batch {0} --resume",
                    batch.name()));
  }
}

void Follower::explain(wire::Blocker blocker, const std::string& queue) {
  if (blocker != wire::BLOCKER_NONE && explained_.insert(blocker).second) {
    console_.say(explain_blocker(blocker, queue));
  }
}

void Follower::draw_progress() {
  const auto width = console_.bar_width();
  const auto& batch = page_->batch();
  if (width == 0) return;
  const auto total = batch.sealed() ? std::optional{batch.consumed()} : total_;
  console_.draw_bar(bar_.line(batch.counts(), total, Clock::now(), width));
}

int Follower::conclude() {
  const auto& batch = page_->batch();
  const auto& counts = batch.counts();
  const auto unsuccessful = counts.failed() + counts.cancelled();
  if (options_.printer && options_.wait) {
    return unsuccessful != 0 ? exit_code::jobs_failed : exit_code::done;
  }
  if (options_.wait && batch.retries() > retries_passed_) {
    console_.say(fmt::format("... and {} more retries", batch.retries() - retries_passed_));
  }
  if (failures_ > limits::notices) {
    console_.say(fmt::format("... and {}; --json shows them all",
                             count_of(failures_ - limits::notices, "more failure")));
  }
  if (batch.stopped() && !options_.printer)
    console_.say("--max-failures was reached, so waiting jobs were cancelled");

  // In the order submitted, a job is printed once, whatever becomes of it afterwards.
  const bool missed = options_.wait && !options_.unordered && passed_unsuccessful_ > unsuccessful;
  if (missed) {
    console_.say(fmt::format(
        "this output lacks jobs that were retried after their turn; `drainq results {}` has them",
        batch.name()));
  }

  const bool failed = unsuccessful != 0 || missed;
  const bool unfinished = counts.waiting() + counts.running() != 0;
  const bool cut_short = submitting_ && !options_.wait;
  if (failed || unfinished || cut_short || (options_.wait && console_.is_terminal())) {
    const auto took = std::chrono::round<std::chrono::milliseconds>(Clock::now() - started_);
    console_.say(fmt::format("batch {}: {}{}", batch.name(), describe_counts(counts),
                             options_.wait ? " in " + format_duration(took) : ""));
  }
  return failed && options_.wait ? exit_code::jobs_failed : exit_code::done;
}

}  // namespace drainq::cli
