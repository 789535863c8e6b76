#include "producer/core/fleet/dispatcher.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>
#include <utility>

namespace drainq::producer {
namespace {

std::uint64_t left_of(std::uint64_t total, std::uint64_t used) {
  return total - std::min(total, used);
}

std::uint64_t share_of(std::uint64_t total, std::uint64_t parts) {
  return (total + parts - 1) / parts;
}

}  // namespace

std::chrono::milliseconds Dispatcher::dispatch(std::map<SessionId, Session>& sessions) {
  auto patience = std::chrono::milliseconds::max();
  for (auto& [id, session] : sessions) {
    if (!session.present() || session.pushed_jobs >= session.credit.jobs()) continue;
    Taker taker{.session = &session, .held = books_.leases.holding(id).jobs};
    for (const std::string& name : session.open_queues) {
      Queue* queue = books_.queues.find(name);
      if (queue == nullptr || queue->runnable() == 0) continue;
      queue->refill(books_.meta.now());
      taker.queues.push_back(queue);
    }
    if (!taker.queues.empty()) takers_.push_back(std::move(taker));
  }
  // The least loaded first, and among equals the one that has waited longest.
  std::ranges::sort(takers_, {}, [](const Taker& taker) {
    const Session& session = *taker.session;
    return std::tuple{static_cast<double>(taker.held) / std::max(session.credit.slots(), 1U),
                      session.last_lease, session.holder.session};
  });

  deal_bursts();
  run_pass(Pass::free_slots);
  run_pass(Pass::prefetch);

  for (Taker& taker : takers_) {
    send(taker);
    for (const Queue* queue : taker.queues) {
      if (queue->record.rate() == 0 || queue->tokens >= 1) continue;
      const double ms = std::min(1000 * (1 - queue->tokens) / queue->record.rate(), 1000.0);
      patience = std::min(patience, std::chrono::milliseconds{std::llround(std::ceil(ms))});
    }
  }
  return budget_.spent() ? std::chrono::milliseconds{0} : patience;
}

bool Dispatcher::takes_suspect(const Taker& taker, const Queue& queue) const {
  return queue.record.suspects() > 0 &&
         books_.leases.holding(taker.session->holder.session).suspects == 0;
}

std::uint64_t Dispatcher::room(const Taker& taker, Pass pass) const {
  const Session& session = *taker.session;
  if (session.pushed_bytes >= session.credit.bytes()) return 0;
  std::uint64_t most = limits::held_jobs;
  // Suspects and limited queues go only to a free slot. Prefetching other jobs meanwhile would
  // leave the consumer without one for as long as those last.
  if (pass == Pass::free_slots || std::ranges::any_of(taker.queues, [&](const Queue* queue) {
        return queue->runnable() > 0 && queue->allowance() > 0 &&
               (queue->limited() || takes_suspect(taker, *queue));
      })) {
    most = std::min(session.credit.slots(), session.slots);
  }
  return std::min(left_of(session.credit.jobs(), session.pushed_jobs), left_of(most, taker.held));
}

// Waking a consumer costs as much as hundreds of tiny jobs do, so a burst of them goes out in a few
// large shares. Only a new one: if its jobs prove slow they come back, and then fill every slot.
void Dispatcher::deal_bursts() {
  constexpr std::uint64_t burst_jobs = 1000;
  constexpr std::uint64_t tiny_jobs_a_slot = 100;  // Credit for so many shows that they are tiny.
  if (takers_.size() <= 2) return;
  std::set<const Queue*> bursting;
  for (Taker& taker : takers_) {
    if (room(taker, Pass::prefetch) < tiny_jobs_a_slot * taker.session->slots) continue;
    std::map<Queue*, std::uint64_t> shares;
    for (Queue* queue : taker.queues) {
      const std::uint64_t ready = queue->record.ready();
      if (ready >= burst_jobs) bursting.insert(queue);
      if (ready > 0 && bursting.contains(queue) &&
          books_.backlog.front(*queue, false).since == books_.meta.now()) {
        shares[queue] = burst_jobs;
      }
    }
    serve(taker, Pass::prefetch, shares);
  }
}

void Dispatcher::run_pass(Pass pass) {
  std::map<Queue*, std::uint64_t> shares;
  for (const Taker& taker : takers_) {
    if (room(taker, pass) == 0) continue;
    for (Queue* queue : taker.queues) ++shares[queue];
  }
  for (auto& [queue, share] : shares) {
    share = share_of(std::min(queue->runnable(), queue->allowance()), share);
  }
  for (bool moved = !shares.empty(); moved;) {
    moved = false;
    for (Taker& taker : takers_) moved = serve(taker, pass, shares) > 0 || moved;
  }
}

// One round over the taker's queues. Returns how many jobs left them.
std::uint64_t Dispatcher::serve(Taker& taker, Pass pass,
                                const std::map<Queue*, std::uint64_t>& shares) {
  const std::uint64_t slice = share_of(room(taker, pass), taker.queues.size());
  const std::size_t start = taker.session->next_queue;
  std::uint64_t moved = 0;
  for (std::size_t i = start; i < start + taker.queues.size(); ++i) {
    Queue& queue = *taker.queues[i % taker.queues.size()];
    const auto share = shares.find(&queue);
    if (share == shares.end() || (pass == Pass::prefetch && queue.limited())) continue;

    for (std::uint64_t wanted = std::min(slice, share->second); !budget_.spent();) {
      wanted = std::min({wanted, room(taker, pass), queue.allowance()});
      const bool suspect = pass == Pass::free_slots && takes_suspect(taker, queue);
      if (wanted == 0 || (!suspect && queue.record.ready() == 0)) break;
      const std::uint64_t jobs = push(taker, queue, suspect, wanted);
      wanted = left_of(wanted, jobs);
      moved += jobs;
      taker.session->next_queue = i + 1;
    }
  }
  return moved;
}

// Moves up to `jobs` from the front of the queue, as one lease. Returns how many.
std::uint64_t Dispatcher::push(Taker& taker, Queue& queue, bool suspect, std::uint64_t jobs) {
  const Span span = books_.backlog.front(queue, suspect);
  const SegmentPtr segment = books_.segments.get(span.first);
  if (books_.batches.get(segment->batch()).stopped()) {
    lifecycle_.cancel_waiting(*segment, span.first, span.last);
    return span.size();
  }

  Session& session = *taker.session;
  wire::Lease& lease = *taker.push.mutable_push()->add_leases();
  const std::size_t bytes = lifecycle_.lease(
      segment, span, jobs, session.credit.bytes() - session.pushed_bytes, session.holder, lease);
  jobs = lease.payloads_size();
  session.pushed_jobs += jobs;
  session.pushed_bytes += bytes;
  session.last_lease = LeaseToken{lease.token()};
  taker.held += jobs;
  if (queue.record.rate() > 0) {
    queue.tokens -= static_cast<double>(jobs);
    books_.queues.edit(queue).set_last_start(books_.meta.now());
  }

  taker.push_bytes += bytes + limits::name_bytes;
  if (taker.push_bytes >= limits::message_fill_bytes) send(taker);
  return jobs;
}

void Dispatcher::send(Taker& taker) {
  if (std::exchange(taker.push_bytes, 0) == 0) return;
  outbox_.tell(taker.session->route, taker.session->holder.handshake,
               std::exchange(taker.push, {}));
}

}  // namespace drainq::producer
