#include "producer/core/status/concealing.h"

#include <algorithm>
#include <functional>

#include "producer/core/requests/access.h"

namespace drainq::producer {
namespace {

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

}  // namespace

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

}  // namespace drainq::producer
