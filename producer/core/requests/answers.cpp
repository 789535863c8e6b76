#include "producer/core/requests/answers.h"

#include <cmath>
#include <utility>
#include <vector>

#include "producer/core/ledger/refused.h"
#include "producer/core/results/results.h"
#include "producer/core/views/consumer_views.h"
#include "producer/core/views/tenant_views.h"

namespace drainq::producer {
namespace {

constexpr std::chrono::milliseconds log_interval{250};  // A job may start, or a Tail be lost.

}  // namespace

void Answers::foresee(std::span<const wire::Request* const> requests) {
  if (!ledger.remote()) return;
  std::vector<const wire::Submit*> submits;
  std::vector<const std::string*> batches;
  std::vector<JobId> ids;
  for (const wire::Request* request : requests) {
    if (request->has_submit()) submits.push_back(&request->submit());
    if (request->has_results()) batches.push_back(&request->results().batch());
    if (request->has_show()) ids.push_back(request->show().id());
    if (request->has_logs()) ids.push_back(request->logs().id());
    if (request->select().has_job()) ids.push_back(request->select().job());
  }
  intake.foresee(submits);
  jobs.batches.foresee_names(batches);
  jobs.chunks.foresee(ids);
}

Answers::Result Answers::submit(const wire::Submit& request, const Budget& budget,
                                wire::Reply& reply) {
  const auto submitted = intake.submit(request, budget);
  if (!submitted) return Result::later;
  *reply.mutable_submitted() = *submitted;
  reply.mutable_submitted()->set_served(sessions.serves(request.queue()));
  if (!submitted->sealed() && submitted->consumed() > 0) {
    retention.still_open(jobs.batches.require(request.batch()));
  }
  return Result::answered;
}

Answers::Result Answers::results(Pending& pending, bool may_hold, wire::ResultsPage& page) {
  const wire::Results& request = pending.request->results();
  const BatchNumber batch = jobs.batches.require(request.batch());
  if (const stored::Batch* record = batch > 0 ? &jobs.batches.get(batch) : nullptr;
      record != nullptr && record->has_trimmed() &&
      (jobs.batches.deleting(batch) || jobs.queues.deleting(record->queue()))) {
    throw Refused{wire::Refusal::NOT_FOUND,
                  "the batch '" + request.batch() + "' is being deleted, with its results"};
  }
  retention.spare(batch, request, pending.route);
  const JobId stopped_at = find_results(ledger, jobs, job_views, batch, request, page);
  status_views.batch(batch, *page.mutable_batch());

  const std::uint64_t retries = page.batch().retries();
  if (!may_hold || page.cursor() != request.cursor() || page.complete() ||
      retries != pending.retries_told.value_or(retries)) {
    return Result::answered;
  }
  retention.spare(batch, request, pending.route,
                  std::min<std::int64_t>(request.hold_ms(), limits::hold.count()));
  if (retries < limits::notices) pending.retries_told = retries;
  pending.watch = {.finished = batch < 0 ? static_cast<JobId>(-batch) : stopped_at,
                   .changed = stopped_at == 0 ? batch : 0,
                   .retried = pending.retries_told ? batch : 0};
  return Result::held;
}

Answers::Result Answers::drain(Pending& pending, bool may_hold, wire::DrainReport& report) {
  const wire::Drain& request = pending.request->drain();
  const bool awaits = request.action() == wire::Drain::AWAIT;
  pending.watch = {.again = await_interval};
  if (!awaits && !sessions.gathered()) return Result::later;
  answer_drain(sessions, jobs.leases, meta, request, report);
  return awaits && may_hold && report.held() != 0 ? Result::held : Result::answered;
}

void Answers::configure(const wire::Configure& request) {
  jobs.queues.check_room(request.queue());
  constexpr double highest_rate = 1e9;
  if (std::isnan(request.rate()) || request.rate() < 0 || request.rate() > highest_rate) {
    throw UsageError{"a rate must be from 0 to a billion jobs a second"};
  }
  if (request.tenant().size() > limits::key_bytes ||
      (request.has_each_tenant() && (request.has_paused() || !request.each_tenant()))) {
    throw UsageError{"a tenant has 1 KiB at most, and only limits can be set for each tenant"};
  }
  if (request.has_breaker() && request.whom_case() != wire::Configure::WHOM_NOT_SET) {
    throw UsageError{"a breaker is for a whole queue, not for a tenant"};
  }
  Queue& queue = jobs.queues.get(request.queue());
  if (request.has_breaker()) verdicts.set_breaker(queue, request.breaker());
  if (request.whom_case() != wire::Configure::WHOM_NOT_SET)
    return tenants.configure(queue, request);
  stored::Queue& record = jobs.queues.edit(queue);
  if (request.has_paused()) record.set_paused(request.paused());
  if (request.has_paused() && !request.paused()) {
    record.clear_snoozed_until();
    wire::Configure no_tenant;  // Which no command can name.
    no_tenant.set_paused(false);
    if (tenants.get(queue, {}).snoozed_until() != 0) tenants.configure(queue, no_tenant);
  }
  if (request.has_concurrency()) record.set_concurrency(request.concurrency());
  if (request.has_rate() && request.rate() != record.rate()) {
    record.set_rate(std::abs(request.rate()));
    record.clear_last_start();
    queue.tokens = 1;
    queue.refilled = meta.now();
  }
}

Answers::Result Answers::respond(Pending& pending, bool may_hold, const Budget& budget,
                                 wire::Reply& reply) {
  const wire::Request& request = *pending.request;
  Arena& arena = *reply.GetArena();
  if (!request.has_submit()) jobs.chunks.seal();
  switch (request.body_case()) {
    case wire::Request::kSubmit:
      return submit(request.submit(), budget, reply);
    case wire::Request::kResults:
      return results(pending, may_hold, *reply.mutable_results());
    case wire::Request::kShow: {
      const Job job = job_views.require(request.show());
      if (may_hold && !job.state().final()) {
        pending.watch = {.finished = job.id};
        return Result::held;
      }
      job_views.show(job, request.show(), arena, *reply.mutable_job());
      break;
    }
    case wire::Request::kStatus:
      status_views.status(request.status(), arena, *reply.mutable_status());
      verdicts.describe(request.status(), *reply.mutable_status());
      join_pools(sessions, *reply.mutable_status()->mutable_consumers());
      schedules.describe(request.status(), *reply.mutable_status());
      break;
    case wire::Request::kSelect:
      if (selections.must_wait(request.select(), budget)) return Result::later;
      selections.step(request.select(), arena, *reply.mutable_selected());
      break;
    case wire::Request::kConfigure:
      configure(request.configure());
      status_views.queue(request.configure().queue(), *reply.mutable_queue());
      if (request.configure().has_tenant()) {
        describe_tenant(tenants, meta, jobs.queues.get(request.configure().queue()),
                        request.configure().tenant(), *reply.mutable_queue()->add_tenants());
      }
      break;
    case wire::Request::kReleases:
      verdicts.answer(request.releases(), pending.sender ? pending.sender->rights : Rights{},
                      *reply.mutable_releases());
      break;
    case wire::Request::kBackup:
      *reply.mutable_backup() = backups.page(request.backup(), meta.now());
      break;
    case wire::Request::kSetSchedules:
      schedules.set(request.set_schedules(), declarations.spared(request.set_schedules()),
                    *reply.mutable_schedules());
      break;
    case wire::Request::kDeclare:
      declarations.answer(request.declare(), pending.sender ? pending.sender->rights : Rights{},
                          *reply.mutable_declared());
      break;
    case wire::Request::kSchedules:
      schedules.answer(request.schedules(), pending.sender ? pending.sender->rights : Rights{},
                       *reply.mutable_schedules());
      break;
    case wire::Request::kFailures:
      return failure_views.step(request.failures(), pending.failure_count,
                                *reply.mutable_failures())
                 ? Result::answered
                 : Result::later;
    case wire::Request::kLogs:
      if (log_views.page(request.logs(), may_hold, arena, *reply.mutable_logs())) break;
      pending.watch = {.finished = request.logs().id(), .again = log_interval};
      return Result::held;
    case wire::Request::kDrain:
      return drain(pending, may_hold, *reply.mutable_drain());
    case wire::Request::kDeletion:
      if (!deletions.answer(request.deletion(), pending.schedule_cursor,
                            *reply.mutable_deletion())) {
        return Result::later;
      }
      // The keys of its jobs are free from now on.
      if (request.deletion().action() == wire::Delete::BEGIN) vetting.start_over();
      if (request.deletion().action() != wire::Delete::AWAIT || !may_hold ||
          reply.deletion().complete()) {
        break;
      }
      pending.watch = {.again = await_interval};
      return Result::held;
    case wire::Request::BODY_NOT_SET:
      break;
  }
  return Result::answered;
}

}  // namespace drainq::producer
