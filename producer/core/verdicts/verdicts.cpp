#include "producer/core/verdicts/verdicts.h"

#include <algorithm>
#include <utility>

#include "common/limits.h"

namespace drainq::producer {

Verdicts::Verdicts(Ledger& ledger, const Meta& meta, Jobs& jobs, Metrics& metrics, bool quarantines)
    : jobs_(jobs), court_{ledger, meta, jobs.queues, metrics, quarantines, meta.now()} {
  ledger.for_each(Table::releases, {}, {}, [&](const Row& row) {
    const std::size_t end = row.key.name.find('\0');
    jury_of(row.key.name.substr(0, end))
        .restore(row.key.name.substr(end + 1), Ledger::read<stored::Release>(row));
  });
  // Or else a rejected consumer that is the first to reconnect would get all the work.
  constexpr std::int64_t gathering_ms = 2000;
  gathering_ = !juries_.empty();
  if (gathering_) court_.gathering_until += gathering_ms;
}

Jury& Verdicts::jury_of(const std::string& queue) {
  return juries_.try_emplace(queue, court_, queue).first->second;
}

Jury& Verdicts::summon(Jury& jury) {
  if (!std::exchange(jury.summoned, true)) summoned_.push_back(&jury);
  return jury;
}

void Verdicts::seat(SessionId session, const std::string& name, const std::string& release,
                    std::span<const std::string> queues, std::span<const std::string> open_queues) {
  offers_.seat(session, queues, open_queues);
  std::vector<Jury*> seats;
  for (const std::string& queue : queues) {
    Jury& jury = *seats.emplace_back(&jury_of(queue));
    if (jury.seat(session, name, release, std::ranges::binary_search(open_queues, queue))) {
      summon(jury);
    }
  }
  std::ranges::sort(seats, {}, &Jury::queue);
  seats.erase(std::ranges::unique(seats).begin(), seats.end());
  for (Jury* jury : seats_[session]) {
    if (!std::ranges::binary_search(seats, jury->queue(), {}, &Jury::queue)) {
      summon(*jury).unseat(session);
    }
  }
  seats_[session] = std::move(seats);
}

void Verdicts::unseat(SessionId session) {
  for (Jury* jury : seats_[session]) summon(*jury).unseat(session);
  seats_.erase(session);
  offers_.unseat(session);
}

// The runs are of one lease.
void Verdicts::hear(std::span<const EndedRun> runs) {
  const Lease& lease = *runs.front().lease;
  if (lease.record.suspect()) offers_.suspect_ended(lease.session());
  const auto jury = juries_.find(lease.queue.name);
  if (jury == juries_.end()) return;
  summon(jury->second).hear(runs);

  constexpr std::size_t remembered_jobs = 16'384;
  for (const EndedRun& run : runs) {
    if (run.end == wire::Run::HANDED_BACK) continue;
    if (!run.first_run) {
      failed_on_.erase(run.job);
      snoozed_.erase(run.job);
    }
    if (run.end == wire::Run::SNOOZED) {
      if (snoozed_.size() >= remembered_jobs) snoozed_.erase(snoozed_.begin());
      snoozed_.insert(run.job);
    }
    if (run.end != wire::Run::FAILED || !Job{&lease.chunk, run.job}.state().waiting()) continue;
    if (failed_on_.size() >= remembered_jobs) failed_on_.erase(failed_on_.begin());
    failed_on_[run.job] = lease.session();
  }
}

void Verdicts::judge() {
  const std::vector<EndedRun>& ended = jobs_.news.ended;
  for (auto next = ended.begin(); next != ended.end();) {
    const auto first = next;
    next = std::find_if(first, ended.end(),
                        [&](const EndedRun& run) { return run.lease != first->lease; });
    hear({first, next});
  }
  if (gathering_ && court_.meta.now() >= court_.gathering_until) {
    gathering_ = false;
    for (auto& [queue, jury] : juries_) summon(jury);
  }

  for (Jury* jury : summoned_) {
    jury->summoned = false;
    jury->judge();
    if (Queue* queue = jobs_.queues.find(jury->queue())) jobs_.queues.note_change(*queue);
    if (jury->calm()) {
      wary_.erase(jury->queue());
    } else {
      wary_.emplace(jury->queue(), jury);
    }
    dismiss_if_idle(*jury);
  }
  summoned_.clear();
}

// Verdicts on releases outlast the consumers and the queue, but not for ever more names of queues.
void Verdicts::dismiss_if_idle(Jury& jury) {
  if (!jury.members().empty()) return;
  if (jury.labelled()) {
    if (juries_.size() <= limits::queues || jobs_.queues.find(jury.queue()) != nullptr) return;
    jury.forget_releases();
  }
  wary_.erase(jury.queue());
  juries_.erase(juries_.find(jury.queue()));
}

std::uint64_t Verdicts::allowance(SessionId session, const Queue& queue, bool prefetch) {
  const auto found = wary_.find(queue.name);
  if (found == wary_.end()) return UINT64_MAX;
  const Jury& jury = *found->second;
  std::int64_t wake = highest_number;
  const std::uint64_t jobs = jury.allowance(jury.members().at(session), queue, prefetch, wake);
  offers_.offer_at(queue.name, wake);
  return jobs;
}

bool Verdicts::trusts(SessionId session, const Queue& queue) const {
  const auto found = wary_.find(queue.name);
  return found == wary_.end() || found->second->trusts(found->second->members().at(session));
}

bool Verdicts::holds_back(SessionId session, const Queue& queue, Job job) {
  constexpr std::int64_t for_trusted_ms = 30'000;
  constexpr std::int64_t for_another_ms = 1000;
  // It is no retry, and may be one that only the code on trial can read.
  if (snoozed_.contains(job.id)) return false;
  const Jury& jury = juries_.at(queue.name);
  const auto last = failed_on_.find(job.id);
  std::int64_t until = job.state().time;
  if (!trusts(session, queue)) {
    until += for_trusted_ms;
  } else if ((jury.trusted() > 1 && last != failed_on_.end() && last->second == session) ||
             // A few jobs are not to spend all their attempts on finding out about an outage.
             (queue.record.breaker() && !queue.record.breaker_open() &&
              jury.breaker().streak() > 0)) {
    until += for_another_ms;
  }
  if (until <= court_.meta.now()) return false;
  offers_.offer_at(queue.name, until);
  return true;
}

// The one with the fewest attempts, of a few. Every other time the newest job is among them.
JobId Verdicts::choose_probe(const Queue& queue, std::span<const JobId> upcoming) {
  constexpr std::size_t neighbours = 8;
  const Breaker& breaker = juries_.at(queue.name).breaker();
  std::vector<JobId> choice;
  if (breaker.failed_probes() % 2 == 1) choice.push_back(upcoming.back());
  const std::size_t aim = breaker.aim(upcoming.size());
  for (std::size_t i = aim; i < aim + neighbours; ++i)
    choice.push_back(upcoming[i % upcoming.size()]);
  return std::ranges::min(choice, {},
                          [&](JobId id) { return jobs_.chunks.get(id).state().attempts; });
}

void Verdicts::note_sent(SessionId session, const Queue& queue, std::uint64_t jobs) {
  const auto found = wary_.find(queue.name);
  if (found != wary_.end() && jobs > 0) found->second->note_sent(session, queue, jobs);
}

std::chrono::milliseconds Verdicts::patience() const {
  const std::int64_t wake =
      std::min(offers_.next(), gathering_ ? court_.gathering_until : highest_number);
  if (wake == highest_number) return std::chrono::milliseconds::max();
  return std::chrono::milliseconds{std::max<std::int64_t>(wake - court_.meta.now(), 0)};
}

}  // namespace drainq::producer
