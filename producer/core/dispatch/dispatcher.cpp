#include "producer/core/dispatch/dispatcher.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

namespace drainq::producer {
namespace {

std::uint64_t share_of(std::uint64_t total, std::uint64_t parts) {
  return parts == 0 ? total : (total + parts - 1) / parts;
}

}  // namespace

std::chrono::milliseconds Dispatcher::dispatch() {
  offers_.advance(meta_.now());
  std::vector<Queue*> changed = offer_changes();
  add_takers();
  // The least loaded first, and among equals the one that has waited longest.
  std::ranges::sort(takers_, {}, [&](const Taker& taker) {
    const Session& session = *taker.session;
    const auto held = static_cast<double>(jobs_.leases.holding(session.id).jobs);
    return std::tuple{held / std::max(session.credit.slots(), 1U), session.last_lease, session.id};
  });

  deal_bursts(std::move(changed));
  run_pass(Pass::free_slots);
  run_pass(Pass::prefetch);

  for (Taker& taker : takers_) {
    if (taker.shipment) taker.shipment->send();
  }
  return spent() ? std::chrono::milliseconds{0} : std::chrono::milliseconds::max();
}

// Null unless the queue has a job and lets it go. If only time is lacking, it is offered then.
Queue* Dispatcher::movable(const std::string& name) {
  Queue* queue = jobs_.queues.find(name);
  if (queue == nullptr || queue->runnable() == 0) return nullptr;
  queue->refill(meta_.now());
  if (queue->allowance() > 0) return queue;
  if (!queue->record.paused() && !queue->at_concurrency()) {
    offers_.offer_at(name, std::max(queue->next_start(), meta_.now() + 1));
  }
  return nullptr;
}

// Returns the queues that it has offered.
std::vector<Queue*> Dispatcher::offer_changes() {
  std::vector<Queue*> changed = jobs_.queues.take_changed();
  std::erase_if(changed, [&](const Queue* queue) { return movable(queue->name) == nullptr; });
  for (const Queue* queue : changed) offers_.offer(queue->name);
  return changed;
}

void Dispatcher::add_takers() {
  for (; lines_seen_ < offers_.lines().size(); ++lines_seen_) {
    Offers::Line* line = offers_.lines()[lines_seen_];
    Session& session = parts_.sessions.all().at(line->session);
    if (session.present() && session.pushed_jobs < session.credit.jobs()) {
      takers_.push_back({.session = &session, .line = line});
    }
  }
}

bool Dispatcher::takes_suspect(const Taker& taker, const Queue& queue) const {
  return queue.record.suspects() > 0 && jobs_.leases.holding(taker.session->id).suspects == 0 &&
         verdicts_.trusts(taker.session->id, queue);
}

// Whether a movable queue has a job for this taker that must not be prefetched.
bool Dispatcher::needs_free_slot(const Taker& taker, const Queue& queue) const {
  const SessionId session = taker.session->id;
  return (queue.limited() || takes_suspect(taker, queue) ||
          verdicts_.allowance(session, queue, true) == 0) &&
         verdicts_.allowance(session, queue, false) > 0;
}

// For a seat that is about to be passed over.
void Dispatcher::note_suspects(Offers::Seat& seat, const Queue& queue) const {
  if (queue.record.suspects() > 0 && jobs_.leases.holding(seat.line->session).suspects > 0) {
    Offers::wait_for_suspect(seat);
  }
}

// Whether any of its offers needs a free slot. One that does not is checked only once.
bool Dispatcher::keeps_a_slot_free(const Taker& taker) {
  for (auto& unchecked = taker.line->unchecked; !unchecked.empty(); unchecked.pop_back()) {
    Offers::Seat& seat = *unchecked.back();
    if (const Queue* queue = seat.offered ? movable(*seat.queue) : nullptr) {
      if (needs_free_slot(taker, *queue)) return true;
      note_suspects(seat, *queue);
    }
    seat.unchecked = false;
  }
  return false;
}

std::uint64_t Dispatcher::room(const Taker& taker, Pass pass) {
  const Session& session = *taker.session;
  const Holding& holding = jobs_.leases.holding(session.id);
  if (session.pushed_bytes >= session.credit.bytes() || holding.alone_until > meta_.now()) return 0;
  std::uint64_t most = limits::held_jobs;
  // Prefetching other jobs would leave the consumer without a free slot for as long as those last.
  if (pass == Pass::free_slots || keeps_a_slot_free(taker)) {
    most = std::min(session.credit.slots(), session.slots);
  }
  return std::min(left_of(session.credit.jobs(), session.pushed_jobs), left_of(most, holding.jobs));
}

bool Dispatcher::may_pin(Pass pass) const {
  return pass == Pass::free_slots || jobs_.chunks.pinned_bytes() < sizes_.leased_chunk_bytes;
}

// Waking a consumer costs as much as hundreds of tiny jobs do, so a burst of them goes out in a few
// large shares. Only a new one: if its jobs prove slow they come back, and then fill every slot.
void Dispatcher::deal_bursts(std::vector<Queue*> changed) {
  std::erase_if(changed, [&](const Queue* queue) {
    return queue->record.ready() < sizes_.burst_jobs || queue->ages.oldest() != meta_.now();
  });
  if (takers_.size() <= 2 || changed.empty()) return;
  for (Taker& taker : takers_) {
    const std::uint64_t jobs = room(taker, Pass::prefetch);
    // Credit for so many shows that they are tiny.
    if (jobs < sizes_.tiny_jobs_a_slot * taker.session->slots) continue;
    const std::uint64_t slice = share_of(jobs, taker.line->offered.size());
    for (Queue* queue : changed) {
      if (std::ranges::binary_search(taker.session->open_queues, queue->name)) {
        send(taker, *queue, Pass::prefetch, std::min(slice, sizes_.burst_jobs));
      }
    }
  }
}

void Dispatcher::run_pass(Pass pass) {
  for (const Taker& taker : takers_) taker.line->has_room = room(taker, pass) > 0;
  Portions portions;
  for (bool moved = true; moved;) {
    moved = false;
    for (Taker& taker : takers_) moved = serve(taker, pass, portions) > 0 || moved;
    // Jobs that go to a proven release earn some for one on trial.
    offer_changes();
    add_takers();
  }
  for (const Taker& taker : takers_) taker.line->has_room = false;
}

// One round over the taker's offers, for as long as it has room. Returns how many jobs it got.
std::uint64_t Dispatcher::serve(Taker& taker, Pass pass, Portions& portions) {
  Offers::Line& line = *taker.line;
  if (line.offered.empty()) return 0;
  const std::uint64_t slice = share_of(room(taker, pass), line.offered.size());
  std::uint64_t moved = 0;
  for (std::size_t left = line.offered.size(), read = 0; left > 0 && !spent(); --left, --read) {
    const std::uint64_t free = room(taker, pass);
    if (free == 0) break;
    if (read == 0) read = read_ahead(taker, free, slice);
    Offers::Seat& seat = *line.offered.front();
    Queue* queue = movable(*seat.queue);
    if (queue == nullptr) {
      Offers::withdraw(line);
      continue;
    }
    std::uint64_t& portion = portions[queue];
    if (portion == 0) {
      portion = share_of(std::min(queue->runnable(), queue->allowance()), offers_.sharers(seat));
    }
    const std::uint64_t jobs = send(taker, *queue, pass, std::min(slice, portion));
    moved += jobs;
    if (jobs > 0 || spent() || (pass == Pass::prefetch && needs_free_slot(taker, *queue))) {
      offers_.rotate(line);
    } else if (!may_pin(pass)) {
      offers_.rotate(line);
      break;
    } else {
      note_suspects(seat, *queue);
      Offers::withdraw(line);
      progressed_ = true;
    }
  }
  return moved;
}

// On a remote store, reads the fronts of the next few offers together. Returns how many.
std::size_t Dispatcher::read_ahead(const Taker& taker, std::uint64_t jobs, std::uint64_t slice) {
  constexpr std::uint64_t most_queues = 256;
  const auto& offered = taker.line->offered;
  const std::size_t count = std::min({share_of(jobs, slice), offered.size(), most_queues});
  if (!ledger_.remote() || count == 1) return count;
  std::vector<Queue*> queues;
  for (std::size_t i = 0; i < count; ++i) {
    if (Queue* queue = movable(*offered[i]->queue)) queues.push_back(queue);
  }
  if (queues.size() <= 1) return count;

  const Budget budget{ledger_, 2};
  parts_.backlog.read_ahead_upcoming(queues);
  std::vector<JobId> ids;
  for (Queue* queue : queues) {
    if (budget.spent()) break;
    std::ranges::copy(parts_.backlog.upcoming(*queue, false, 1, budget), std::back_inserter(ids));
  }
  jobs_.chunks.read_ahead(ids, true);
  std::vector<Job> fronts;
  for (const JobId id : ids) {
    if (budget.spent()) break;
    fronts.push_back(jobs_.chunks.get(id));
  }
  jobs_.read_ahead(fronts, {.batch = true});
  return count;
}

// Gives the taker up to `wanted` jobs of the queue. Returns how many left it.
std::uint64_t Dispatcher::send(Taker& taker, Queue& queue, Pass pass, std::uint64_t wanted) {
  if (pass == Pass::prefetch && queue.limited()) return 0;
  std::uint64_t moved = 0;
  while (!spent()) {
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
  }
  return moved;
}

// Those at the front of the queue, but for a few jobs that this session is to leave to others.
// Behind an open breaker it is one probe, from anywhere near the front.
std::vector<Job> Dispatcher::next_jobs(const Session& session, Queue& queue, Pass pass,
                                       bool suspect, std::size_t most) {
  if (queue.record.breaker_open() && !suspect) {
    constexpr std::size_t probed_jobs = 65'536;
    const auto ids = parts_.backlog.upcoming(queue, false, probed_jobs, budget_);
    if (ids.empty()) return {};
    return {jobs_.chunks.get(verdicts_.choose_probe(queue, ids))};
  }
  constexpr std::size_t most_passed_over = 128;
  std::vector<Job> next;
  const bool pins = may_pin(pass);
  for (const std::size_t window : {most, most + most_passed_over}) {
    const auto ids = parts_.backlog.upcoming(queue, suspect, window, budget_);
    if (pins) jobs_.chunks.read_ahead(ids, true);
    for (const JobId id : ids) {
      if (!next.empty() && (next.size() == most || budget_.spent())) break;
      const Job job = jobs_.chunks.get(id);
      if (!pins && job.chunk->leases == 0) return next;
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
  jobs_.read_ahead(
      next, {.batch = true, .checkpoint = true, .payload = !may_pin(pass), .new_payload = true});

  Session& session = *taker.session;
  if (!taker.shipment) taker.shipment = std::make_unique<Shipment>(parts_, session);
  std::uint64_t started = 0;
  std::vector<Job> to_cancel;
  // Loading the chunks may have spent the turn's budget, and would be in vain if nothing followed.
  const Budget for_payloads{ledger_};
  for (const Job job : next) {
    if (session.pushed_bytes >= session.credit.bytes() || for_payloads.spent() ||
        (job.chunk->leases == 0 && !may_pin(pass))) {
      break;
    }
    if (parts_.pending_cancels.claims(job)) {
      to_cancel.push_back(job);
    } else {
      taker.shipment->add(job);
      ledger_.charge(header_bytes(job.options()));  // They may be copied for each job.
      ++started;
    }
  }
  parts_.lifecycle.cancel(to_cancel);
  progressed_ = progressed_ || started + to_cancel.size() > 0;
  verdicts_.note_sent(session.id, queue, started);
  if (queue.record.rate() > 0 && started > 0) {
    queue.tokens -= static_cast<double>(started);
    jobs_.queues.edit(queue).set_last_start(meta_.now());
  }
  return started + to_cancel.size();
}

}  // namespace drainq::producer
