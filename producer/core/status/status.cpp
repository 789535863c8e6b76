#include "producer/core/status/status.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "common/text/text.h"
#include "producer/core/views/consumer_views.h"
#include "producer/core/views/demand.h"
#include "producer/core/views/tenant_views.h"

namespace drainq::producer {
namespace {

template <class Record>
void set_final_counts(const Record& record, wire::Counts& counts) {
  counts.set_succeeded(record.succeeded());
  counts.set_failed(record.failed());
  counts.set_cancelled(record.cancelled());
}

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

}  // namespace

void StatusViews::batch(BatchNumber number, wire::Batch& out) {
  const stored::Batch record = jobs_.batches.describe(number);
  out.set_name(record.name());
  out.set_queue(record.queue());
  const std::uint64_t running = number > 0 ? jobs_.leases.running_in(number)
                                : jobs_.chunks.get(-number).state().lease != nullptr ? 1
                                                                                     : 0;
  set_final_counts(record, *out.mutable_counts());
  out.mutable_counts()->set_running(running);
  out.mutable_counts()->set_waiting(unfinished(record) - running);
  out.set_consumed(record.consumed());
  out.set_duplicates(duplicates(record));
  out.set_digest(record.digest());
  out.set_tag(record.tag());
  out.set_sealed(record.sealed());
  out.set_stopped(record.stopped());
  out.set_created_at(record.created_at());
  if (out.counts().waiting() > 0) out.set_blocked_by(job_views_.blocker(record.queue()));
  out.set_retries(record.retries());
  *out.mutable_first_retries() = record.first_retries();
}

void StatusViews::queue(const std::string& name, wire::Queue& out, bool reads_tenants) {
  out.set_name(name);
  wire::Counts& counts = *out.mutable_counts();
  const Queue* queue = jobs_.queues.find(name);
  if (queue == nullptr) return;

  set_final_counts(queue->record, counts);
  counts.set_waiting(queue->waiting());
  counts.set_running(queue->running);
  const std::int64_t now = meta_.now();
  if (queue->waiting() > 0) {
    out.set_oldest_waiting_ms(std::max<std::int64_t>(now - queue->ages.oldest().value_or(now), 0));
  }
  out.set_blocked_by(job_views_.blocker(name));
  out.set_slots_wanted(slots_wanted(*queue, reads_tenants ? &backlog_.tenants() : nullptr, now));
  out.set_paused(queue->record.paused());
  out.set_concurrency(queue->record.concurrency());
  out.set_rate(queue->record.rate());
  out.set_breaker(queue->record.breaker());
  out.set_breaker_open(queue->record.breaker_open());
  out.set_delayed(queue->record.delayed());
  out.set_suspects(queue->record.suspects());
  out.set_tenant_concurrency(queue->record.tenant_concurrency());
  out.set_tenant_rate(queue->record.tenant_rate());
  if (queue->record.snoozed_until() > now) {
    out.set_snoozed_until(meta_.to_unix(queue->record.snoozed_until()));
  }

  const QueueMetrics& metrics = queue->metrics;
  out.set_recent_attempts(metrics.recent.at(now).attempts);
  out.set_recent_failures(metrics.recent.at(now).failures);
  if (metrics.last_error_job == 0) return;
  out.set_last_error(metrics.last_error);
  out.set_last_error_at(metrics.last_error_at);
  out.set_last_error_job(metrics.last_error_job);
}

void StatusViews::add_queues(const std::set<std::string_view>& names, bool with_metrics,
                             wire::StatusReport& report) {
  constexpr std::size_t few_queues = 100;
  const auto prefetched = sessions_.prefetched();
  const Budget for_tenants{ledger_};
  for (const std::string_view name : names) {
    wire::Queue& out = *report.add_queues();
    queue(std::string{name}, out, !for_tenants.spent());
    const Queue* found = jobs_.queues.find(out.name());
    if (const auto held = prefetched.find(found); held != prefetched.end()) {
      out.set_prefetched(held->second);
    }
    if (!with_metrics) continue;
    static const QueueMetrics none;
    describe_metrics(found != nullptr ? found->metrics : none, names.size() <= few_queues,
                     *out.mutable_metrics());
  }
}

void StatusViews::add_consumers(const std::string& only_queue, wire::StatusReport& report) {
  for (const auto& [id, session] : sessions_.all()) {
    if (!session.present()) continue;
    if (!only_queue.empty() && std::ranges::count(session.queues, only_queue) == 0) continue;
    describe_consumer(sessions_, jobs_.leases, meta_, session, *report.add_consumers());
  }
  std::ranges::sort(*report.mutable_consumers(), {}, [](const wire::Consumer& consumer) {
    return std::pair{std::string_view{consumer.name()}, consumer.session()};
  });
}

// Those that hold a lease or head a queue, with a preference for the ones that have several jobs.
std::vector<BatchNumber> StatusViews::batches_under_way(std::size_t count) {
  std::set<BatchNumber> numbers;
  for (const auto& [token, lease] : jobs_.leases.all()) {
    if (const Job job = lease.job(lease.first)) numbers.insert(job.batch());
  }
  const Budget budget{ledger_};
  std::size_t looked_at = 0;
  for (const auto& [name, queue] : jobs_.queues.runnable()) {
    if (budget.spent() || ++looked_at > limits::recent) break;
    for (const JobId id : backlog_.upcoming(*queue, false, 1, budget)) {
      numbers.insert(jobs_.chunks.get(id).batch());
    }
  }
  std::vector<BatchNumber> ranked{numbers.begin(), numbers.end()};
  std::ranges::sort(ranked, std::greater{},
                    [](BatchNumber number) { return std::pair{number > 0, std::abs(number)}; });
  ranked.resize(std::min(ranked.size(), count));
  return ranked;
}

void StatusViews::add_recent_batches(std::size_t count, wire::StatusReport& report) {
  if (count == 0) return;
  struct Dated {
    std::int64_t created_at = 0;
    JobId first_job = 0;
    BatchNumber number = 0;
    auto operator<=>(const Dated&) const = default;
  };
  std::set<Dated, std::greater<>> newest;
  const auto add = [&](BatchNumber number) {
    const stored::Batch* stored = number > 0 ? &jobs_.batches.get(number) : nullptr;
    newest.insert(stored != nullptr ? Dated{stored->created_at(), stored->first_job(), number}
                                    : Dated{jobs_.chunks.get(-number).submitted_at(),
                                            static_cast<JobId>(-number), number});
  };
  std::ranges::for_each(jobs_.batches.newest(count), add);
  while (newest.size() > count) newest.erase(std::prev(newest.end()));
  const auto under_way = batches_under_way(count);
  jobs_.batches.foresee(under_way);
  std::ranges::for_each(under_way, add);

  const Budget budget{ledger_};
  for (const Dated& each : newest) {
    batch(each.number, *report.add_batches());
    if (budget.spent()) break;
  }
}

void StatusViews::add_recent_failures(std::size_t count, Arena& arena, wire::StatusReport& report) {
  const Budget budget{ledger_};
  const auto ids = jobs_.causes.latest(count);
  jobs_.chunks.foresee(ids, true);
  OutcomeReader reader{ledger_, arena, OutcomeReader::Outputs::small};
  for (const JobId id : ids) {
    const Job job = jobs_.chunks.find(id);
    if (jobs_.batches.visible(job)) {
      job_views_.list(job, reader, limits::preview_bytes, *report.add_failures());
    }
    if (budget.spent()) break;
  }
}

void StatusViews::status(const wire::Status& request, Arena& arena, wire::StatusReport& report) {
  std::set<std::string_view> names;
  if (!request.queue().empty()) {
    check_name("queue", request.queue());
    add_consumers(request.queue(), report);
    names.insert(request.queue());
  } else if (request.batch().empty()) {
    add_consumers({}, report);
    for (const auto& [name, queue] : jobs_.queues.all()) names.insert(names.end(), name);
    for (const wire::Consumer& consumer : report.consumers()) {
      if (names.size() < limits::queues) {
        names.insert(consumer.queues().begin(), consumer.queues().end());
      }
    }
    add_recent_batches(std::min<std::size_t>(request.recent_batches(), limits::recent), report);
  } else {
    batch(jobs_.batches.require(request.batch()), *report.add_batches());
    add_consumers(report.batches(0).queue(), report);
    names.insert(report.batches(0).queue());
  }
  add_queues(names, request.metrics(), report);
  const Budget for_tenants{ledger_};
  for (wire::Queue& out : *report.mutable_queues()) {
    if (!request.tenants() || for_tenants.spent()) break;
    if (const Queue* queue = jobs_.queues.find(out.name())) {
      describe_tenants(backlog_.tenants(), meta_, *queue, out);
    }
  }
  add_recent_failures(std::min<std::size_t>(request.recent_failures(), limits::recent), arena,
                      report);
  if (request.metrics()) metrics_.commit.describe(*report.mutable_commit());
}

}  // namespace drainq::producer
