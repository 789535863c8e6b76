#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "common/text/text.h"
#include "producer/core/features.h"
#include "producer/core/requests/access.h"
#include "producer/core/schedules/schedule_requests.h"
#include "producer/core/views/views.h"

namespace drainq::producer {
namespace {

void describe_metrics(const QueueMetrics& metrics, bool with_empty, wire::QueueMetrics& out) {
  out.set_submitted(metrics.submitted);
  out.set_succeeded(metrics.succeeded);
  out.set_failed(metrics.failed);
  out.set_cancelled(metrics.cancelled);
  out.set_retries(metrics.retries);
  out.set_crashes(metrics.crashes);
  out.set_hand_backs(metrics.hand_backs);
  if (with_empty || !metrics.wait.empty()) metrics.wait.describe(*out.mutable_wait());
  if (with_empty || !metrics.run.empty()) metrics.run.describe(*out.mutable_run());
}

void add_queues(Parts& parts, const std::set<std::string_view>& names, bool with_metrics,
                wire::StatusReport& report) {
  constexpr std::size_t few_queues = 100;
  const auto prefetched = parts.sessions.prefetched();
  const Budget for_tenants{parts.ledger};
  for (const std::string_view name : names) {
    wire::Queue& out = *report.add_queues();
    describe_queue(parts, std::string{name}, out, !for_tenants.spent());
    const Queue* found = parts.jobs.queues.find(out.name());
    if (const auto held = prefetched.find(found); held != prefetched.end()) {
      out.set_prefetched(held->second);
    }
    if (!with_metrics) continue;
    static const QueueMetrics none;
    describe_metrics(found != nullptr ? found->metrics : none, names.size() <= few_queues,
                     *out.mutable_metrics());
  }
}

void add_consumers(Parts& parts, const std::string& only_queue, wire::StatusReport& report) {
  for (const auto& [id, session] : parts.sessions.all()) {
    if (!session.present()) continue;
    if (!only_queue.empty() && std::ranges::count(session.queues, only_queue) == 0) continue;
    describe_consumer(parts, session, *report.add_consumers());
  }
  std::ranges::sort(*report.mutable_consumers(), {}, [](const wire::Consumer& consumer) {
    return std::pair{std::string_view{consumer.name()}, consumer.session()};
  });
}

// Those that hold a lease or head a queue, with a preference for the ones that have several jobs.
std::vector<BatchNumber> batches_under_way(Parts& parts, std::size_t count) {
  std::set<BatchNumber> numbers;
  for (const auto& [token, lease] : parts.jobs.leases.all()) {
    if (const Job job = lease.job(lease.first)) numbers.insert(job.batch());
  }
  const Budget budget{parts.ledger};
  std::size_t looked_at = 0;
  for (const auto& [name, queue] : parts.jobs.queues.runnable()) {
    if (budget.spent() || ++looked_at > limits::recent) break;
    for (const JobId id : parts.backlog.upcoming(*queue, false, 1, budget)) {
      numbers.insert(parts.jobs.chunks.get(id).batch());
    }
  }
  std::vector<BatchNumber> ranked{numbers.begin(), numbers.end()};
  std::ranges::sort(ranked, std::greater{},
                    [](BatchNumber number) { return std::pair{number > 0, std::abs(number)}; });
  ranked.resize(std::min(ranked.size(), count));
  return ranked;
}

void add_recent_batches(Parts& parts, std::size_t count, wire::StatusReport& report) {
  if (count == 0) return;
  struct Dated {
    std::int64_t created_at = 0;
    JobId first_job = 0;
    BatchNumber number = 0;
    auto operator<=>(const Dated&) const = default;
  };
  std::set<Dated, std::greater<>> newest;
  const auto add = [&](BatchNumber number) {
    const stored::Batch* stored = number > 0 ? &parts.jobs.batches.get(number) : nullptr;
    newest.insert(stored != nullptr ? Dated{stored->created_at(), stored->first_job(), number}
                                    : Dated{parts.jobs.chunks.get(-number).submitted_at(),
                                            static_cast<JobId>(-number), number});
  };
  std::ranges::for_each(parts.jobs.batches.newest(count), add);
  while (newest.size() > count) newest.erase(std::prev(newest.end()));
  const auto under_way = batches_under_way(parts, count);
  parts.jobs.batches.read_ahead(under_way);
  std::ranges::for_each(under_way, add);

  const Budget budget{parts.ledger};
  for (const Dated& each : newest) {
    describe_batch(parts, each.number, *report.add_batches());
    if (budget.spent()) break;
  }
}

void add_recent_failures(Parts& parts, std::size_t count, wire::StatusReport& report) {
  const Budget budget{parts.ledger};
  const auto ids = parts.jobs.causes.latest(count);
  parts.jobs.chunks.read_ahead(ids, true);
  OutcomeReader reader{parts.ledger, OutcomeReader::Outputs::small};
  for (const JobId id : ids) {
    const Job job = parts.jobs.chunks.find(id);
    if (parts.jobs.batches.visible(job)) {
      list_job(parts, job, reader, limits::preview_bytes, *report.add_failures());
    }
    if (budget.spent()) break;
  }
}

void describe_status(Parts& parts, const wire::Status& request, wire::StatusReport& report) {
  std::set<std::string_view> names;
  if (!request.queue().empty()) {
    check_name("queue", request.queue());
    add_consumers(parts, request.queue(), report);
    names.insert(request.queue());
  } else if (request.batch().empty()) {
    add_consumers(parts, {}, report);
    for (const auto& [name, queue] : parts.jobs.queues.all()) names.insert(names.end(), name);
    for (const wire::Consumer& consumer : report.consumers()) {
      if (names.size() < limits::queues) {
        names.insert(consumer.queues().begin(), consumer.queues().end());
      }
    }
    add_recent_batches(parts, std::min<std::size_t>(request.recent_batches(), limits::recent),
                       report);
  } else {
    describe_batch(parts, parts.jobs.batches.require(request.batch()), *report.add_batches());
    add_consumers(parts, report.batches(0).queue(), report);
    names.insert(report.batches(0).queue());
  }
  add_queues(parts, names, request.metrics(), report);
  const Budget for_tenants{parts.ledger};
  for (wire::Queue& out : *report.mutable_queues()) {
    if (!request.tenants() || for_tenants.spent()) break;
    if (const Queue* queue = parts.jobs.queues.find(out.name())) {
      describe_tenants(parts.backlog.tenants(), parts.meta, *queue, out);
    }
  }
  add_recent_failures(parts, std::min<std::size_t>(request.recent_failures(), limits::recent),
                      report);
  if (request.metrics()) parts.process.metrics.commit.describe(*report.mutable_commit());
}

// For one who may follow a batch but not look around: the batch, and what holds its queue back.
// It copies what may be seen, so that a new field stays hidden.
wire::StatusReport followed_part(const wire::StatusReport& status) {
  wire::StatusReport part;
  *part.mutable_batches() = status.batches();
  for (const wire::Queue& queue : status.queues()) {
    wire::Queue& out = *part.add_queues();
    out.set_name(queue.name());
    *out.mutable_counts() = queue.counts();
    if (queue.has_oldest_waiting_ms()) out.set_oldest_waiting_ms(queue.oldest_waiting_ms());
    out.set_blocked_by(queue.blocked_by());
    out.set_paused(queue.paused());
    out.set_concurrency(queue.concurrency());
    out.set_rate(queue.rate());
  }
  return part;
}

// Takes out what the role may not see, and what is about queues that are not the sender's.
void conceal_status(const Rights& rights, wire::StatusReport& status) {
  if (rights.role == Rights::Role::submitter) status = followed_part(status);
  if (rights.queues.empty()) return;
  keep_covered(rights, *status.mutable_queues(), &wire::Queue::name);
  keep_covered(rights, *status.mutable_batches(), &wire::Batch::queue);
  keep_covered(rights, *status.mutable_failures(), &wire::Job::queue);
  keep_covered(rights, *status.mutable_releases(), &wire::Release::queue);
  keep_covered(rights, *status.mutable_overdue_schedules(),
               [](const wire::Schedule& each) { return each.spec().queue(); });
  status.clear_verdict_counts();
  status.clear_schedules();

  const std::identity itself;
  auto& consumers = *status.mutable_consumers();
  for (wire::Consumer& consumer : consumers) {
    // The trouble may be that of another queue's handler, in its own words.
    if (keep_covered(rights, *consumer.mutable_queues(), itself) && !consumer.trouble().empty()) {
      consumer.set_trouble("one of its handlers cannot start");
    }
    keep_covered(rights, *consumer.mutable_quarantined(), itself);
    for (wire::Consumer& pool : *consumer.mutable_pools())
      keep_covered(rights, *pool.mutable_queues(), itself);
  }
  consumers.erase(std::remove_if(consumers.begin(), consumers.end(),
                                 [](const wire::Consumer& each) { return each.queues().empty(); }),
                  consumers.end());
}

}  // namespace

void serve_status(Parts& parts, ScheduleRequests& schedules) {
  const auto intent = [](const wire::Status& request) {
    const bool of_one_batch =
        !request.batch().empty() && request.queue().empty() && request.recent_failures() == 0;
    return Intent{of_one_batch ? Purpose::follow : Purpose::survey, request.queue(),
                  request.batch()};
  };
  const auto answer = [&](const wire::Status& request, wire::StatusReport& report, Call&) {
    describe_status(parts, request, report);
    parts.verdicts.describe(request, report);
    join_pools(parts.sessions, *report.mutable_consumers());
    schedules.describe(request, report);
    return Progress::answered;
  };
  parts.kinds.add<wire::Status, wire::StatusReport>(
      {.intent = intent, .answer = answer, .conceal = conceal_status});
}

}  // namespace drainq::producer
