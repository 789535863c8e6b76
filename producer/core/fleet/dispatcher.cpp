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
    Taker taker{.session = &session, .queues = runnable_queues(session)};
    if (!taker.queues.empty()) takers_.push_back(std::move(taker));
  }
  // The least loaded first, and among equals the one that has waited longest.
  std::ranges::sort(takers_, {}, [&](const Taker& taker) {
    const Session& session = *taker.session;
    const auto held = static_cast<double>(jobs_.leases.holding(session.id).jobs);
    return std::tuple{held / std::max(session.credit.slots(), 1U), session.last_lease, session.id};
  });

  deal_bursts();
  run_pass(Pass::free_slots);
  run_pass(Pass::prefetch);

  for (Taker& taker : takers_) {
    if (taker.shipment) taker.shipment->send();
    for (const Queue* queue : taker.queues) {
      if (queue->record.rate() == 0 || queue->tokens >= 1) continue;
      const double ms = std::min(1000 * (1 - queue->tokens) / queue->record.rate(), 1000.0);
      patience = std::min(patience, std::chrono::milliseconds{std::llround(std::ceil(ms))});
    }
  }
  return spent() ? std::chrono::milliseconds{0} : patience;
}

// It goes through whichever is fewer: the session's queues, or all that have runnable jobs.
std::vector<Queue*> Dispatcher::runnable_queues(const Session& session) {
  std::vector<Queue*> found;
  const auto add = [&](Queue* queue) {
    if (queue == nullptr || queue->runnable() == 0) return;
    queue->refill(meta_.now());
    found.push_back(queue);
  };
  if (session.open_queues.size() <= jobs_.queues.runnable().size()) {
    for (const std::string& name : session.open_queues) add(jobs_.queues.find(name));
  } else {
    for (const auto& [name, queue] : jobs_.queues.runnable()) {
      if (std::ranges::binary_search(session.open_queues, queue->name)) add(queue);
    }
  }
  return found;
}

bool Dispatcher::takes_suspect(const Taker& taker, const Queue& queue) const {
  return queue.record.suspects() > 0 && jobs_.leases.holding(taker.session->id).suspects == 0 &&
         verdicts_.trusts(taker.session->id, queue);
}

// Whether the queue has a job for this taker that must not be prefetched.
bool Dispatcher::needs_free_slot(const Taker& taker, const Queue& queue) const {
  if (queue.runnable() == 0 || queue.allowance() == 0) return false;
  const SessionId session = taker.session->id;
  return (queue.limited() || takes_suspect(taker, queue) ||
          verdicts_.allowance(session, queue, true) == 0) &&
         verdicts_.allowance(session, queue, false) > 0;
}

std::uint64_t Dispatcher::room(const Taker& taker, Pass pass) const {
  const Session& session = *taker.session;
  const Holding& holding = jobs_.leases.holding(session.id);
  if (session.pushed_bytes >= session.credit.bytes() || holding.alone_until > meta_.now()) return 0;
  std::uint64_t most = limits::held_jobs;
  // Prefetching other jobs would leave the consumer without a free slot for as long as those last.
  if (pass == Pass::free_slots || std::ranges::any_of(taker.queues, [&](const Queue* queue) {
        return needs_free_slot(taker, *queue);
      })) {
    most = std::min(session.credit.slots(), session.slots);
  }
  return std::min(left_of(session.credit.jobs(), session.pushed_jobs), left_of(most, holding.jobs));
}

// Waking a consumer costs as much as hundreds of tiny jobs do, so a burst of them goes out in a few
// large shares. Only a new one: if its jobs prove slow they come back, and then fill every slot.
void Dispatcher::deal_bursts() {
  if (takers_.size() <= 2) return;
  std::set<const Queue*> bursting;
  for (Taker& taker : takers_) {
    // Credit for so many shows that they are tiny.
    if (room(taker, Pass::prefetch) < sizes_.tiny_jobs_a_slot * taker.session->slots) continue;
    std::map<Queue*, std::uint64_t> shares;
    for (Queue* queue : taker.queues) {
      const std::uint64_t ready = queue->record.ready();
      if (ready >= sizes_.burst_jobs) bursting.insert(queue);
      if (ready > 0 && bursting.contains(queue) && queue->ages.oldest() == meta_.now()) {
        shares[queue] = sizes_.burst_jobs;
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

    for (std::uint64_t wanted = std::min(slice, share->second); !spent();) {
      wanted = std::min({wanted, room(taker, pass), queue.allowance()});
      wanted =
          std::min(wanted, verdicts_.allowance(taker.session->id, queue, pass == Pass::prefetch));
      const bool suspect = pass == Pass::free_slots && takes_suspect(taker, queue);
      if (wanted == 0 || (!suspect && queue.record.ready() == 0)) break;
      std::uint64_t jobs = push(taker, queue, pass, suspect, wanted);
      if (jobs == 0 && suspect) jobs = push(taker, queue, pass, false, wanted);
      if (jobs == 0) break;
      wanted = left_of(wanted, jobs);
      moved += jobs;
      taker.session->next_queue = i + 1;
    }
  }
  return moved;
}

// Those at the front of the queue, but for a few jobs that this session is to leave to others.
// Behind an open breaker it is one probe, from anywhere near the front.
std::vector<Job> Dispatcher::next_jobs(const Session& session, Queue& queue, Pass pass,
                                       bool suspect, std::size_t most) {
  if (queue.record.breaker_open() && !suspect) {
    constexpr std::size_t probed_jobs = 65'536;
    const auto ids = backlog_.upcoming(queue, false, probed_jobs, budget_);
    if (ids.empty()) return {};
    const Job probe = jobs_.chunks.get(verdicts_.choose_probe(queue, ids));
    return session.can_run(probe) ? std::vector{probe} : std::vector<Job>{};
  }
  constexpr std::size_t most_passed_over = 128;
  std::vector<Job> next;
  const bool may_pin =
      pass == Pass::free_slots || jobs_.chunks.pinned_bytes() < sizes_.leased_chunk_bytes;
  for (const std::size_t window : {most, most + most_passed_over}) {
    const auto ids = backlog_.upcoming(queue, suspect, window, budget_);
    if (may_pin) jobs_.chunks.foresee(ids, true);
    for (const JobId id : ids) {
      if (!next.empty() && (next.size() == most || budget_.spent())) break;
      const Job job = jobs_.chunks.get(id);
      if (!may_pin && job.chunk->leases == 0) return next;
      if (!session.can_run(job)) continue;
      if (suspect || !verdicts_.passes_over(session.id, queue, job)) next.push_back(job);
    }
    if (!next.empty() || ids.empty()) break;
  }
  return next;
}

// Takes up to `jobs` from the front of the queue. Returns how many.
std::uint64_t Dispatcher::push(Taker& taker, Queue& queue, Pass pass, bool suspect,
                               std::uint64_t jobs) {
  const auto searched = std::pair{queue.record.parked(), queue.search_from};
  const std::vector<Job> next =
      next_jobs(*taker.session, queue, pass, suspect,
                suspect ? 1 : std::min<std::uint64_t>(jobs, sizes_.step_jobs / 8 + 1));
  progressed_ = progressed_ || searched != std::pair{queue.record.parked(), queue.search_from};
  if (next.empty()) return 0;
  jobs_.batches.foresee(next);
  jobs_.histories.foresee_checkpoints(next);
  jobs_.chunks.foresee_replaced(next);

  Session& session = *taker.session;
  if (!taker.shipment) {
    taker.shipment = std::make_unique<Shipment>(meta_, jobs_, lifecycle_, outbox_, session);
  }
  std::uint64_t started = 0;
  std::vector<Job> doomed;
  // Loading the chunks may have spent the turn's budget, and would be in vain if nothing followed.
  const Budget for_payloads{ledger_};
  for (const Job job : next) {
    if (session.pushed_bytes >= session.credit.bytes() || for_payloads.spent() ||
        (pass == Pass::prefetch && job.chunk->leases == 0 &&
         jobs_.chunks.pinned_bytes() >= sizes_.leased_chunk_bytes)) {
      break;
    }
    if (doom_.claims(job)) {
      doomed.push_back(job);
    } else {
      taker.shipment->add(job);
      ++started;
    }
  }
  lifecycle_.cancel(doomed);
  progressed_ = progressed_ || started + doomed.size() > 0;
  verdicts_.note_sent(session.id, queue, started);
  if (queue.record.rate() > 0 && started > 0) {
    queue.tokens -= static_cast<double>(started);
    jobs_.queues.edit(queue).set_last_start(meta_.now());
  }
  return started + doomed.size();
}

}  // namespace drainq::producer
