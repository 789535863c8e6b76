#include <algorithm>

#include "tests/simulation/describe.h"
#include "tests/simulation/model.h"

namespace drainq::simulation {
namespace {

template <class Message, class Envelope, class Visit>
void on(Channel channel, std::span<const Envelope> envelopes, Visit visit) {
  for (const Envelope& envelope : envelopes) {
    if (envelope.channel != channel) continue;
    auto message = parsed<Message>(envelope.bytes);
    visit(envelope.route, message);
  }
}

}  // namespace

// Within a turn, reports count as having come first, then requests, and dispatches last.
void Model::producer_turned(std::span<const producer::Incoming> in,
                            std::span<const producer::Outgoing> out) {
  if (closed_) return;
  ++turn_;
  if (std::exchange(reopened_, false)) first_turns_.push_back(world_.unix_ms());
  std::map<Numbered, wire::Reports> reports;
  on<wire::Reports>(Channel::results, in, [&](const auto& route, wire::Reports& some) {
    read(some);
    if (some.reports_size() > 0) reports[{route, some.first_number()}].Swap(&some);
  });
  on<wire::FromConsumer>(Channel::jobs, in,
                         [&](const auto& route, const wire::FromConsumer& message) {
                           const wire::Credit& credit =
                               message.has_hello() ? message.hello().credit() : message.credit();
                           Handshake& handshake = handshakes_[{route, message.handshake()}];
                           handshake.credit = std::max(handshake.credit, credit.jobs());
                         });
  on<wire::Request>(Channel::clients, in, [&](const auto& route, wire::Request& request) {
    if (request.submit().queue() == edits_queue) return;
    read(request);
    requests_[{route, request.id()}].Swap(&request);
  });
  // A turn may leave a request for a later one.
  for (const auto& [number, request] : requests_) {
    if (request.select().action() != wire::Select::LIST) read(request.select());
  }
  if (std::exchange(commit_hidden_, false)) {
    for (Job& each : jobs_) each.maybe_leased |= each.first_read.has_value();
  }

  on<wire::Reply>(Channel::clients, out, [&](const auto& route, const wire::Reply& reply) {
    if (const auto request = requests_.extract({route, reply.id()}))
      answered(request.mapped(), reply);
  });
  on<wire::Acknowledgement>(
      Channel::results, out, [&](const auto& route, const wire::Acknowledgement& answer) {
        if (answer.has_refusal()) return;
        const auto some = reports.find({route, answer.first_number()});
        require(some != reports.end(), "reports were acknowledged that had not just arrived");
        acknowledged(some->second);
      });
  on<wire::ToConsumer>(Channel::jobs, out, [&](const auto& route, const wire::ToConsumer& message) {
    for (const wire::Lease& lease : message.push().leases()) {
      Handshake& handshake = handshakes_[{route, message.handshake()}];
      handshake.pushed += lease.payloads_size();
      require(handshake.pushed <= handshake.credit, "{} gets more jobs than its credit", route);
      for (int offset = 0; offset < lease.payloads_size(); ++offset) pushed(lease, offset);
    }
  });
  check_nothing_lingers();
}

void Model::producer_restarted() {
  reopened_ = true;
  requests_.clear();
  for (auto& [name, queue] : queues_) queue.dispatches.clear();
}

std::vector<Model::Job*> Model::jobs_in(const wire::Select& select) {
  std::vector<Job*> found;
  for (Job& each : jobs_) {
    const bool covered = select.has_job() ? each.id == select.job()
                                          : select.batch() == each.batch->name ||
                                                select.queue() == each.batch->queue;
    if (covered && each.first_read) found.push_back(&each);
  }
  return found;
}

void Model::read(const wire::Reports& reports) {
  for (const wire::Report& report : reports.reports()) {
    Job& reported = job(report.job());
    Lease* lease = reported.lease(report.lease());
    require(lease != nullptr, "job {} is reported under a lease that it never had", report.job());
    if (!report.has_run()) {
      if (lease == &reported.leases.back()) lease->checkpoints.insert(report.checkpoint());
      continue;
    }
    const auto end = report.run().end();
    require(lease->reported.value_or(end) == end, "job {} is reported in two ways under lease {}",
            report.job(), report.lease());
    require(end != wire::Run::HANDED_BACK || !lease->started,
            "job {} is handed back although it started", report.job());
    if (!lease->reported) lease->reported_at = world_.now();
    lease->reported = end;
  }
}

void Model::read(const wire::Request& request) {
  if (request.has_submit()) {
    for (const auto& part : request.submit().parts()) {
      for (const std::string& payload : part.payloads()) {
        auto& first_read = jobs_.at(std::stoul(payload)).first_read;
        if (!first_read) first_read = world_.now();
      }
    }
  } else if (request.configure().has_paused() && !request.configure().paused()) {
    // A resume also ends a snooze.
    Queue& queue = queues_.at(request.configure().queue());
    Tenant& tenant = queue.tenants[request.configure().tenant()];
    (request.configure().has_tenant() ? tenant.paused : queue.paused) = false;
    (request.configure().has_tenant() ? tenant.snoozed_until : queue.snoozed_until) = {};
    resumed_in_turn_ = turn_;
  }
}

void Model::read(const wire::Select& select) {
  const auto [command, is_new] = commands_.try_emplace(select.once());
  const bool cancel = select.action() == wire::Select::CANCEL;
  any_retry_ |= !cancel;
  for (Job& each : jobs_) each.maybe_retried |= !cancel && each.input->dependent();
  for (Job* each : jobs_in(select)) {
    if (is_new && each->confirmed_in_turn) {
      command->second.covered.push_back(each);
      if (each->last_attempt_failed() && each->leases.back().acknowledged &&
          each->retries.empty()) {
        command->second.failed[each] = each->leases.size();
      }
    }
    if (cancel) {
      each->maybe_cancelled = true;
      continue;
    }
    const bool maybe_crashed_out = !plan_.gentle && each->leases.size() > 2;
    const bool maybe_cancelled = each->maybe_cancelled || each->batch->max_failures > 0;
    each->maybe_retried |= each->last_attempt_failed() || maybe_crashed_out ||
                           (select.states_size() > 0 && maybe_cancelled);
    each->retries.insert(select.once());
    for (Job& holder : jobs_) {
      if (!holder.shares_key_with(*each) || holder.batch == each->batch) continue;
      holder.maybe_retried = true;
      holder.retries.insert(select.once());
    }
  }
}

void Model::answered(const wire::Request& request, const wire::Reply& reply) {
  if (reply.has_submitted()) {
    const auto batch = jobs_of(request.submit().batch());
    require(reply.submitted().consumed() <= batch.size(), "a batch took more than was sent");
    if (reply.submitted().consumed() > 0 &&
        batch.front().input->options.idempotency_key().empty()) {
      identify(reply.submitted().id(), batch.front().batch->first);
    }
    for (Job& each : batch.first(reply.submitted().consumed())) {
      require(each.first_read.has_value(), "an input is confirmed that never arrived");
      if (!each.confirmed_in_turn) {
        each.confirmed_in_turn = turn_;
        each.confirmed_at = world_.now();
      }
    }
  } else if (reply.has_queue() && !request.configure().has_breaker()) {
    Queue& queue = queues_.at(request.configure().queue());
    queue.paused = reply.queue().paused();
    for (const wire::Tenant& tenant : reply.queue().tenants())
      queue.tenants[tenant.name()].paused = tenant.paused();
    if (request.configure().has_paused() && !request.configure().paused()) {
      queue.snoozed_until = queue.tenants[request.configure().tenant()].snoozed_until = {};
      resumed_in_turn_ = turn_;
    }
  } else if (reply.has_selected() && request.select().action() == wire::Select::CANCEL) {
    // From its first step on, unless a retry has come between.
    if (any_retry_ && !reply.selected().complete()) return;
    for (Job* each : commands_.at(request.select().once()).covered) each->cancelled = true;
  } else if (reply.selected().complete() && request.select().action() == wire::Select::RETRY) {
    for (const auto& [each, leases] : commands_.at(request.select().once()).failed) {
      each->owed_a_run |= plan_.gentle && each->leases.size() == leases;
    }
  }
}

void Model::acknowledged(const wire::Reports& reports) {
  for (const wire::Report& report : reports.reports()) {
    if (!report.has_run()) continue;
    Job& ended = job(report.job());
    Lease& lease = *ended.lease(report.lease());
    if (std::exchange(lease.acknowledged, true) || report.run().end() != wire::Run::SNOOZED ||
        !plan_.gentle || ended.maybe_cancelled || resumed_in_turn_ != 0) {
      continue;
    }
    Queue& queue = queues_.at(ended.batch->queue);
    Time& until = report.run().snooze_scope() == wire::Run::QUEUE
                      ? queue.snoozed_until
                      : queue.tenants[ended.input->options.tenant()].snoozed_until;
    if (report.run().snooze_scope() != wire::Run::JOB) {
      until = std::max(until, lease.reported_at + ended.input->snooze);
    }
  }
}

void Model::pushed(const wire::Lease& lease, int offset) {
  Job& leased = identify(lease.first_job() + offset, std::stoul(lease.payloads(offset)));
  require(lease.queue() == leased.batch->queue, "job {} is in the wrong queue", leased.id);
  require(lease.batch() == leased.batch->name && lease.group() == leased.input->options.group() &&
              lease.max_attempts() == leased.input->options.attempts(),
          "job {} has the wrong batch, group or attempts", leased.id);
  require(lease.job_timeout_ms() == leased.input->options.job_timeout_ms(),
          "job {} has the wrong timeout", leased.id);
  check_may_run(leased);
  check_condition(leased);
  if (leased.leases.empty()) {
    require(lease.attempt() == 1, "job {} begins with attempt {}", leased.id, lease.attempt());
  } else {
    check_follows_last_lease(leased, lease);
    if (plan_.gentle && leased.last_attempt_failed()) {
      require(++leased.reopened <= leased.retries.size(), "one retry reopens job {} twice",
              leased.id);
    }
  }
  check_checkpoint(leased, lease);
  leased.leases.push_back({.token = lease.token(),
                           .attempt = lease.attempt(),
                           .turn = turn_,
                           .pushed_at = world_.now()});
  leased.owed_a_run = false;
}

void Model::check_may_run(const Job& leased) {
  const JobId id = leased.id;
  Queue& queue = queues_.at(leased.batch->queue);
  require(!queue.paused, "job {} is dispatched from a paused queue", id);

  // A second's worth may go at once.
  if (const double rate = queue.plan->rate; rate > 0) {
    queue.dispatches.push_back(world_.now());
    for (std::size_t first = 0; first < queue.dispatches.size(); ++first) {
      const std::chrono::duration<double> window = world_.now() - queue.dispatches[first] + 1s;
      require(static_cast<double>(queue.dispatches.size() - first) <= (rate * window.count()) + 1,
              "job {} is dispatched beyond its queue's rate", id);
    }
  }
  check_tenant_may_run(leased, queue);
  if (leased.maybe_retried) return;

  require(wall_clock_stepped_ || !leased.input->options.has_expires_ms() || !leased.confirmed_at ||
              world_.now() < *leased.confirmed_at + Time{leased.input->options.expires_ms()},
          "job {} is dispatched after it expired", id);
  require(!leased.cancelled, "job {} is dispatched after it was cancelled", id);
  require(!leased.result, "job {} is dispatched after it was final", id);
  const wire::JobOptions& options = leased.input->options;
  require(wall_clock_stepped_ || (world_.unix_ms() >= options.at() &&
                                  world_.now() >= *leased.first_read + Time{options.delay_ms()}),
          "job {} is dispatched before its time", id);

  const auto batch = jobs_of(*leased.batch);
  if (plan_.gentle && leased.batch->max_failures > 0 &&
      std::ranges::none_of(batch, &Job::maybe_retried)) {
    const auto failed = std::ranges::count_if(batch, [](const Job& each) {
      return each.last_attempt_failed() && each.leases.back().acknowledged && !each.maybe_cancelled;
    });
    require(std::cmp_less(failed, leased.batch->max_failures),
            "job {} is dispatched after its batch reached max_failures", id);
  }
}

void Model::check_tenant_may_run(const Job& leased, Queue& queue) {
  Tenant& tenant = queue.tenants[leased.input->options.tenant()];
  require(!tenant.paused, "job {} is dispatched for a paused tenant", leased.id);
  if (wall_clock_stepped_) return;
  require(world_.now() >= std::max(tenant.snoozed_until, queue.snoozed_until),
          "job {} is dispatched during a snooze", leased.id);
  if (queue.plan->tenant_rate == 0) return;
  tenant.dispatches.push_back(world_.now());
  for (std::size_t first = 0; first < tenant.dispatches.size(); ++first) {
    const std::chrono::duration<double> window = world_.now() - tenant.dispatches[first] + 100ms;
    require(static_cast<double>(tenant.dispatches.size() - first) <=
                (queue.plan->tenant_rate * window.count()) + 1,
            "job {} is dispatched beyond its tenant's rate", leased.id);
  }
}

void Model::check_follows_last_lease(const Job& leased, const wire::Lease& lease) const {
  const JobId id = leased.id;
  const Lease& last = leased.leases.back();
  require(lease.token() > last.token, "job {}'s token goes from {} to {}", id, last.token,
          lease.token());
  if (plan_.gentle) {
    require(!last.started || last.reported,
            "job {} is dispatched again although its run under lease {} is not reported", id,
            last.token);
    require(last.reported != wire::Run::SUCCEEDED, "job {} is dispatched after it succeeded", id);
  }
  if (leased.maybe_retried) return;

  const bool failed = last.reported == wire::Run::FAILED;
  const bool charged = lease.attempt() != last.attempt;
  require(!charged || (failed && lease.attempt() == last.attempt + 1),
          "job {} is charged an attempt although lease {} did not fail", id, last.token);
  require(lease.attempt() <= leased.input->options.attempts(), "job {} gets too many attempts", id);
  if (plan_.gentle) {
    require(charged == failed, "job {} is not charged for a failure", id);
    require(!leased.last_attempt_failed(), "job {} is dispatched after it failed", id);
  }

  require(!plan_.gentle || wall_clock_stepped_ || last.reported != wire::Run::SNOOZED ||
              world_.now() >= last.reported_at + leased.input->snooze,
          "job {} is dispatched before its snooze is over", id);
  require(!charged || wall_clock_stepped_ ||
              world_.now() >= last.reported_at + Time{leased.input->options.backoff_ms()},
          "job {} is dispatched before its backoff is over", id);
}

void Model::check_checkpoint(const Job& leased, const wire::Lease& lease) const {
  if (plan_.gentle && !leased.maybe_retried) {
    require(lease.checkpoint() == leased.checkpoint, "job {} resumes from '{}', not from '{}'",
            leased.id, lease.checkpoint(), leased.checkpoint);
  } else if (lease.has_checkpoint()) {
    require(std::ranges::any_of(
                leased.leases,
                [&](const Lease& each) { return each.checkpoints.contains(lease.checkpoint()); }),
            "job {} resumes from '{}', which no current lease stored", leased.id,
            lease.checkpoint());
  }
}

}  // namespace drainq::simulation
