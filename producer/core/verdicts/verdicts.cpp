#include "producer/core/verdicts/verdicts.h"

#include <algorithm>

#include "common/limits.h"

namespace drainq::producer {

Verdicts::Verdicts(Jobs& jobs, Metrics& metrics, bool quarantines)
    : UsesJobs(jobs), context_{metrics, quarantines, meta_.now()} {
  ledger_.for_each(Table::releases, {}, {}, [&](const Row& row) {
    const std::size_t end = row.key.name.find('\0');
    of_queue(row.key.name.substr(0, end))
        .restore(row.key.name.substr(end + 1), Ledger::read<stored::Release>(row));
  });
  // Or else a rejected consumer that is the first to reconnect would get all the work.
  constexpr std::int64_t gathering_ms = 2000;
  gathering_ = !by_queue_.empty();
  if (gathering_) context_.gathering_until += gathering_ms;
}

QueueVerdicts& Verdicts::of_queue(const std::string& queue) {
  return by_queue_.try_emplace(queue, jobs_, context_, queue).first->second;
}

QueueVerdicts& Verdicts::judge_soon(QueueVerdicts& verdicts) {
  if (!std::exchange(verdicts.will_be_judged, true)) to_judge_.push_back(&verdicts);
  return verdicts;
}

void Verdicts::seat(SessionId session, const std::string& name, const std::string& release,
                    std::span<const std::string> queues, std::span<const std::string> open_queues) {
  offers_.seat(session, queues, open_queues);
  std::vector<QueueVerdicts*> seats;
  for (const std::string& queue : queues) {
    QueueVerdicts& verdicts = *seats.emplace_back(&of_queue(queue));
    if (verdicts.seat(session, name, release, std::ranges::binary_search(open_queues, queue))) {
      judge_soon(verdicts);
    }
  }
  std::ranges::sort(seats, {}, &QueueVerdicts::queue);
  seats.erase(std::ranges::unique(seats).begin(), seats.end());
  for (QueueVerdicts* verdicts : seats_[session]) {
    if (!std::ranges::binary_search(seats, verdicts->queue(), {}, &QueueVerdicts::queue)) {
      judge_soon(*verdicts).unseat(session);
    }
  }
  seats_[session] = std::move(seats);
}

void Verdicts::unseat(SessionId session) {
  for (QueueVerdicts* verdicts : seats_[session]) judge_soon(*verdicts).unseat(session);
  seats_.erase(session);
  offers_.unseat(session);
}

// The runs are of one lease.
void Verdicts::count_runs(std::span<const EndedRun> runs) {
  const Lease& lease = *runs.front().lease;
  if (lease.record.suspect()) offers_.suspect_ended(lease.session());
  const auto verdicts = by_queue_.find(lease.queue.name);
  if (verdicts == by_queue_.end()) return;
  judge_soon(verdicts->second).count_runs(runs);

  constexpr std::size_t remembered_jobs = 16'384;
  for (const EndedRun& run : runs) {
    if (run.end == wire::Run::HANDED_BACK) continue;
    if (!run.first_run || Job{&lease.chunk, run.job}.state().stepped) {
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
    count_runs({first, next});
  }
  if (gathering_ && meta_.now() >= context_.gathering_until) {
    gathering_ = false;
    for (auto& [queue, verdicts] : by_queue_) judge_soon(verdicts);
  }

  for (QueueVerdicts* verdicts : to_judge_) {
    verdicts->will_be_judged = false;
    verdicts->judge();
    if (Queue* queue = jobs_.queues.find(verdicts->queue())) jobs_.queues.note_change(*queue);
    if (verdicts->unrestricted()) {
      restricted_.erase(verdicts->queue());
    } else {
      restricted_.emplace(verdicts->queue(), verdicts);
    }
    drop_if_idle(*verdicts);
  }
  to_judge_.clear();
}

// Verdicts on releases outlast the consumers and the queue, but not for ever more names of queues.
void Verdicts::drop_if_idle(QueueVerdicts& verdicts) {
  if (!verdicts.members().empty()) return;
  if (verdicts.labelled()) {
    if (by_queue_.size() <= limits::queues || jobs_.queues.find(verdicts.queue()) != nullptr)
      return;
    verdicts.forget_releases();
  }
  restricted_.erase(verdicts.queue());
  by_queue_.erase(by_queue_.find(verdicts.queue()));
}

std::uint64_t Verdicts::allowance(SessionId session, const Queue& queue, bool prefetch) {
  const auto found = restricted_.find(queue.name);
  if (found == restricted_.end()) return UINT64_MAX;
  const QueueVerdicts& verdicts = *found->second;
  std::int64_t wake = highest_number;
  const std::uint64_t jobs =
      verdicts.allowance(verdicts.members().at(session), queue, prefetch, wake);
  offers_.offer_at(queue.name, wake);
  return jobs;
}

bool Verdicts::trusts(SessionId session, const Queue& queue) const {
  const auto found = restricted_.find(queue.name);
  return found == restricted_.end() || found->second->trusts(found->second->members().at(session));
}

bool Verdicts::holds_back(SessionId session, const Queue& queue, Job job) {
  constexpr std::int64_t for_trusted_ms = 30'000;
  constexpr std::int64_t for_another_ms = 1000;
  // It is no retry, and may be one that only the code on trial can read.
  if (snoozed_.contains(job.id)) return false;
  const QueueVerdicts& verdicts = by_queue_.at(queue.name);
  const auto last = failed_on_.find(job.id);
  std::int64_t until = job.state().time;
  if (!trusts(session, queue)) {
    until += for_trusted_ms;
  } else if ((verdicts.trusted() > 1 && last != failed_on_.end() && last->second == session) ||
             // A few jobs are not to spend all their attempts on finding out about an outage.
             (queue.record.breaker() && !queue.record.breaker_open() &&
              verdicts.breaker().streak() > 0)) {
    until += for_another_ms;
  }
  if (until <= meta_.now()) return false;
  offers_.offer_at(queue.name, until);
  return true;
}

// The one with the fewest attempts, of a few. Every other time the newest job is among them.
JobId Verdicts::choose_probe(const Queue& queue, std::span<const JobId> upcoming) {
  constexpr std::size_t neighbours = 8;
  const Breaker& breaker = by_queue_.at(queue.name).breaker();
  std::vector<JobId> choice;
  if (breaker.failed_probes() % 2 == 1) choice.push_back(upcoming.back());
  const std::size_t aim = breaker.aim(upcoming.size());
  for (std::size_t i = aim; i < aim + neighbours; ++i)
    choice.push_back(upcoming[i % upcoming.size()]);
  return std::ranges::min(choice, {},
                          [&](JobId id) { return jobs_.chunks.get(id).state().attempts; });
}

void Verdicts::note_sent(SessionId session, const Queue& queue, std::uint64_t jobs) {
  const auto found = restricted_.find(queue.name);
  if (found != restricted_.end() && jobs > 0) found->second->note_sent(session, queue, jobs);
}

std::chrono::milliseconds Verdicts::next_timeout() const {
  const std::int64_t wake =
      std::min(offers_.next(), gathering_ ? context_.gathering_until : highest_number);
  if (wake == highest_number) return std::chrono::milliseconds::max();
  return std::chrono::milliseconds{std::max<std::int64_t>(wake - meta_.now(), 0)};
}

}  // namespace drainq::producer
