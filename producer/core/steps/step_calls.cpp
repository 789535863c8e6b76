#include "producer/core/steps/step_calls.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "common/job_option_table.h"
#include "common/step.h"
#include "producer/core/requests/access.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"

namespace drainq::producer {
namespace {

// Those of `given` that suit a job which is made later, and what it inherits.
wire::JobOptions undo_options(Job job, const wire::Step& given) {
  wire::JobOptions options;
  for (const JobOption& option : job_options) {
    if (option.on_schedule && option.kind != JobOption::Kind::headers &&
        option.field.has(given.undo_options())) {
      option.field.set(options, option.field.get(given.undo_options()));
    }
  }
  for (const wire::Header& header : given.undo_options().headers()) {
    add_header(options, header.name(), header.value());
  }
  add_header(options, "drainq-undo-job", std::to_string(job.id));
  add_header(options, "drainq-undo-step", given.name());
  if (options.tenant().empty()) options.set_tenant(job.options().tenant());
  options.set_traceparent(job.options().traceparent());
  format::check_job_options(options);
  return options;
}

// Whether every later run would be told the same of it.
bool is_settled(const wire::Step& step) {
  return step.kind() != wire::Step::CHILDREN && step.status() >= wire::Step::DONE &&
         step.status() != wire::Step::UNDONE;
}

}  // namespace

Job StepCalls::leased(const wire::Reports& reports, const wire::Report& report) const {
  const Lease* lease = jobs_.leases.find(SessionId{reports.session()}, report.lease());
  return lease != nullptr ? lease->job(report.job()) : Job{};
}

void StepCalls::read_ahead(std::span<const Lifecycle::Reported> messages) {
  if (!ledger_.remote()) return;
  std::vector<StepRows::Wanted> steps;
  std::vector<Job> jobs;
  for (const Lifecycle::Reported& message : messages) {
    for (const wire::Report& report : message.reports->reports()) {
      if (!report.has_step() && !report.run().has_suspension()) continue;
      const Job job = leased(*message.reports, report);
      if (!job) continue;
      jobs.push_back(job);
      if (report.has_step() &&
          report.step().step().signals_size() <= static_cast<int>(limits::awaited_signals)) {
        steps.push_back({job.id, report.step().step().name(), &report.step()});
      }
    }
  }
  rows_.read_ahead_heads(jobs);
  rows_.read_ahead(steps);
  std::erase_if(jobs,
                [&](Job job) { return rows_.head(job).lease() == raw(job.state().lease->token); });
  jobs_.read_ahead(jobs, {.batch = true, .history = true});
}

void StepCalls::answer(Lifecycle::Reported& message, std::size_t most_bytes,
                       wire::Acknowledgement& out) {
  std::uint64_t number = message.reports->first_number() - 1;
  std::size_t bytes = 0;
  for (wire::Report& report : *message.reports->mutable_reports()) {
    ++number;
    if (!report.has_step() && !report.run().has_suspension()) continue;
    const Job job = leased(*message.reports, report);
    if (report.has_run()) {
      wire::Suspension& waits = *report.mutable_run()->mutable_suspension();
      if (job && waits.events() != rows_.head(job).events() &&
          (waits.for_signal() || waits.for_children())) {
        waits.clear_due();
      }
      continue;
    }
    const wire::StepCall& call = report.step();
    if (call.step().result().size() > most_bytes) {
      message.taken = false;
      continue;
    }
    wire::StepAnswer& told = *out.add_answers();
    told.set_number(number);
    try {
      if (!job) throw Refused{wire::Refusal::CONFLICT, "this run no longer holds its job"};
      // Work that is done is never put off. The first call of a message always gets its answer.
      told.set_again(call.action() == wire::StepCall::BEGIN &&
                     (bytes >= limits::mib || (bytes > 0 && budget_->spent()) ||
                      rows_.head(job).phase() == stored::Steps::REVIVING));
      if (!told.again()) answer(job, call, message.sender, told);
    } catch (const UsageError& error) {
      *told.mutable_refusal() = refusal(error);
    }
    bytes += told.ByteSizeLong();
  }
}

void StepCalls::answer(Job job, const wire::StepCall& call, const Principal* sender,
                       wire::StepAnswer& out) {
  const wire::Step& given = call.step();
  check_step(given);
  const bool stores = call.action() != wire::StepCall::BEGIN;
  if (stores && (call.action() != wire::StepCall::STORE || given.kind() != wire::Step::WORK)) {
    throw UsageError{"only a step's work can be stored"};
  }
  // Work that was under way at a cancel is still stored, so that it is undone.
  if (!stores && job.state().stopping)
    throw Refused{wire::Refusal::CONFLICT, "the job is cancelled"};

  StepRows::Found found = rows_.find(job, given.name());
  wire::Step& step = found.step;
  if (!found.stands()) {
    step = new_step(job, call, sender);
    if (stores || is_wait(step)) {
      if (is_wait(step)) settle(job, step, call);
      rows_.add(job, step);
    } else {
      out.set_generation(found.number);
    }
  } else if (step.kind() != given.kind()) {
    throw UsageError{
        fmt::format("{} is stored as a step of the kind {}: give this one another name",
                    describe_step(given.name()), format::name_of(step.kind()))};
  } else if (is_wait(step) && settle(job, step, call)) {
    rows_.put(rows_.head(job), found.number, step);
  }

  if (stores) return out.mutable_step()->set_status(step.status());
  if (step.status() == wire::Step::WAITING) {
    out.set_wait_ms(std::max<std::int64_t>(step.due() - meta_.now(), 0));
    out.set_events(rows_.head(job).events());
  }
  *out.mutable_step() = std::move(step);
  if (!call.has_ahead_from() || !job.state().stepped) return;
  auto& ahead = *out.mutable_ahead();
  const std::uint32_t next = rows_.page(rows_.head(job), call.ahead_from(), ahead);
  if (next <= rows_.head(job).last_step()) out.set_ahead_end(next);
  ahead.erase(std::remove_if(ahead.begin(), ahead.end(), std::not_fn(is_settled)), ahead.end());
}

// Throws UsageError unless the job may have it.
wire::Step StepCalls::new_step(Job job, const wire::StepCall& call, const Principal* sender) {
  rows_.check_room(job);
  const wire::Step& given = call.step();
  const bool stores = call.action() == wire::StepCall::STORE;
  wire::Step step;
  step.set_name(given.name());
  step.set_kind(given.kind());
  step.set_started_at(meta_.unix_ms() - static_cast<std::int64_t>(std::min<std::uint64_t>(
                                            call.took_ms(), limits::duration.count())));
  if (!given.undo().empty() && given.status() != wire::Step::FAILED) {
    if (sender != nullptr) Access{*sender, jobs_}.queue(given.undo());
    if (!stores) with_prefix("its undo", [&] { jobs_.queues.check_room(given.undo()); });
    step.set_undo(given.undo());
    *step.mutable_undo_options() = undo_options(job, given);
  }
  if (is_wait(step)) {
    step.set_status(wire::Step::WAITING);
    set_due(step, call);
    if (step.kind() == wire::Step::CHILDREN) step.set_batch(given.batch());
  } else if (stores) {
    step.set_status(given.status() == wire::Step::FAILED ? wire::Step::FAILED : wire::Step::DONE);
    step.set_finished_at(meta_.unix_ms());
    step.set_result(given.result());
    step.set_error(given.error().substr(0, limits::error_bytes));
    if (given.has_exit_code()) step.set_exit_code(given.exit_code());
  }
  return step;
}

void StepCalls::set_due(wire::Step& wait, const wire::StepCall& call) {
  const bool timed = call.has_timeout_ms() || wait.kind() == wire::Step::SLEEP;
  const auto time = static_cast<std::int64_t>(
      std::min<std::uint64_t>(call.timeout_ms(), limits::duration.count()));
  wait.set_due(timed ? meta_.now() + time : StepRows::never);
  wait.set_due_at(timed ? meta_.unix_ms() + time : 0);
}

// Ends the wait if it can. Returns whether it has changed.
bool StepCalls::settle(Job job, wire::Step& wait, const wire::StepCall& call) {
  const wire::Step::Status before = wait.status();
  const bool for_children = wait.kind() == wire::Step::CHILDREN;
  if (before != wire::Step::WAITING && !(for_children && before == wire::Step::DONE)) return false;
  bool renamed = false;
  bool has_come = false;
  if (for_children) {
    const BatchNumber children = jobs_.batches.find(wait.batch());
    if (children <= 0 || jobs_.batches.get(children).parent() != job.id) {
      throw Refused{wire::Refusal::NOT_FOUND,
                    fmt::format("job {} has no children in a batch '{}': were they deleted?",
                                job.id, wait.batch())};
    }
    has_come = have_ended(job, children, wait, call);
  } else if (wait.kind() == wire::Step::SIGNAL) {
    renamed = !std::ranges::equal(wait.signals(), call.step().signals());
    *wait.mutable_signals() = call.step().signals();
    has_come = rows_.take_signal(job, wait);
  }
  wait.set_status(has_come                           ? wire::Step::DONE
                  : wait.due() > meta_.now()         ? wire::Step::WAITING
                  : wait.kind() == wire::Step::SLEEP ? wire::Step::DONE
                                                     : wire::Step::TIMED_OUT);
  if (wait.status() == before) return renamed;
  wait.set_finished_at(wait.status() == wire::Step::WAITING ? 0 : meta_.unix_ms());
  return true;
}

// Unlike other waits this one can begin again, when a retry has brought children back.
bool StepCalls::have_ended(Job job, BatchNumber children, wire::Step& wait,
                           const wire::StepCall& call) {
  const stored::Batch& batch = jobs_.batches.get(children);
  if (batch.consumed() == 1) wait.set_job(batch.first_job());
  if (unfinished(batch) > 0 || !batch.sealed()) {
    if (!batch.watched()) jobs_.batches.edit(children).set_watched(true);
    if (wait.status() == wire::Step::DONE) set_due(wait, call);
    return false;
  }
  if (wait.status() != wire::Step::DONE && batch.last_ending() > wait.due()) return false;
  const std::uint64_t seen = rows_.head(job).retries() + 1;
  if (batch.seen() != seen) jobs_.batches.edit(children).set_seen(seen);
  return true;
}

}  // namespace drainq::producer
