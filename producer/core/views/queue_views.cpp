#include <algorithm>

#include "producer/core/views/views.h"

namespace drainq::producer {
namespace {

template <class Record>
void set_final_counts(const Record& record, wire::Counts& counts) {
  counts.set_succeeded(record.succeeded());
  counts.set_failed(record.failed());
  counts.set_cancelled(record.cancelled());
}

}  // namespace

wire::Blocker queue_blocker(Parts& parts, const std::string& queue_name) {
  const Queue* queue = parts.jobs.queues.find(queue_name);
  if (queue == nullptr) return wire::BLOCKER_NONE;
  if (queue->record.paused()) return wire::BLOCKER_PAUSED;
  if (queue->waiting() == 0) return wire::BLOCKER_NONE;
  if (!parts.sessions.serves(queue_name)) return wire::BLOCKER_NO_CONSUMER;
  if (queue->record.snoozed_until() > parts.meta.now()) return wire::BLOCKER_SNOOZE;
  if (queue->runnable() == 0 ? queue->record.parked() > 0 : queue->tenants_held) {
    return wire::BLOCKER_TENANT;
  }
  if (queue->runnable() == 0) {
    if (queue->record.blocked() + queue->record.awaiting_children() > 0) {
      return wire::BLOCKER_DEPENDENCY;
    }
    if (queue->record.awaiting_signals() > 0) return wire::BLOCKER_SIGNAL;
    return queue->record.grouped() > 0 ? wire::BLOCKER_GROUP : wire::BLOCKER_DELAY;
  }
  if (queue->record.breaker_open()) return wire::BLOCKER_BREAKER;
  if (queue->at_concurrency()) return wire::BLOCKER_CONCURRENCY;
  return queue->record.rate() > 0 && queue->tokens_at(parts.meta.now()) < 1 ? wire::BLOCKER_RATE
                                                                            : wire::BLOCKER_NONE;
}

void describe_batch(Parts& parts, BatchNumber number, wire::Batch& out) {
  const stored::Batch record = parts.jobs.batches.describe(number);
  out.set_name(record.name());
  out.set_queue(record.queue());
  const std::uint64_t running = number > 0 ? parts.jobs.leases.running_in(number)
                                : parts.jobs.chunks.get(-number).state().lease != nullptr ? 1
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
  if (out.counts().waiting() > 0) out.set_blocked_by(queue_blocker(parts, record.queue()));
  out.set_retries(record.retries());
  *out.mutable_first_retries() = record.first_retries();
}

void describe_queue(Parts& parts, const std::string& name, wire::Queue& out, bool reads_tenants) {
  out.set_name(name);
  wire::Counts& counts = *out.mutable_counts();
  const Queue* queue = parts.jobs.queues.find(name);
  if (queue == nullptr) return;

  set_final_counts(queue->record, counts);
  counts.set_waiting(queue->waiting());
  counts.set_running(queue->running);
  const std::int64_t now = parts.meta.now();
  if (queue->waiting() > 0) {
    out.set_oldest_waiting_ms(std::max<std::int64_t>(now - queue->ages.oldest().value_or(now), 0));
  }
  out.set_blocked_by(queue_blocker(parts, name));
  out.set_slots_wanted(
      slots_wanted(*queue, reads_tenants ? &parts.backlog.tenants() : nullptr, now));
  out.set_paused(queue->record.paused());
  out.set_concurrency(queue->record.concurrency());
  out.set_rate(queue->record.rate());
  out.set_breaker(queue->record.breaker());
  out.set_breaker_open(queue->record.breaker_open());
  out.set_delayed(queue->record.delayed() - queue->record.awaiting_signals() -
                  queue->record.awaiting_children());
  out.set_suspects(queue->record.suspects());
  out.set_tenant_concurrency(queue->record.tenant_concurrency());
  out.set_tenant_rate(queue->record.tenant_rate());
  if (queue->record.snoozed_until() > now) {
    out.set_snoozed_until(parts.meta.to_unix(queue->record.snoozed_until()));
  }

  const QueueMetrics& metrics = queue->metrics;
  out.set_recent_attempts(metrics.recent.at(now).total());
  out.set_recent_failures(metrics.recent.at(now).failed);
  if (metrics.last_error_job == 0) return;
  out.set_last_error(metrics.last_error);
  out.set_last_error_at(metrics.last_error_at);
  out.set_last_error_job(metrics.last_error_job);
}

}  // namespace drainq::producer
