#include "producer/core/verdicts/queue_verdicts.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "common/log.h"
#include "common/text/text.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/lifecycle/policy.h"

namespace drainq::producer {

void QueueVerdicts::restore(const std::string& release, stored::Release record) {
  releases_[release].record = std::move(record);
}

Release& QueueVerdicts::admit(const std::string& name) {
  if (const auto known = releases_.find(name); known != releases_.end()) return known->second;
  if (!labelled()) {
    // Jobs that have ended here show that there were consumers with no label.
    const Queue* queue = jobs_.queues.find(queue_);
    const bool has_run = queue != nullptr && queue->record.succeeded() + queue->record.failed() > 0;
    if (name.empty() || has_run || !releases_.empty()) {
      releases_[{}].record.set_verdict(wire::VERDICT_PROVEN);
      releases_[{}].dirty = true;
    }
    if (name.empty()) return releases_[name];
  }
  constexpr std::size_t kept_releases = 10;
  if (releases_.size() >= kept_releases) {
    const auto oldest = std::ranges::min_element(releases_, {}, [](const auto& each) {
      return std::pair{each.second.consumers, each.second.record.since()};
    });
    if (oldest->second.consumers == 0) {
      ledger_.erase(Table::releases, named(within(queue_, oldest->first)));
      releases_.erase(oldest);
    }
  }
  const bool first = releases_.empty();
  Release& release = releases_[name];
  release.record.set_since(meta_.now());
  set_verdict(name, release, first ? wire::VERDICT_PROVEN : wire::VERDICT_TRIAL,
              first ? "it is the first" : "it is new");
  return release;
}

bool QueueVerdicts::seat(SessionId session, const std::string& name, const std::string& release,
                         bool serving) {
  Release& admitted = admit(release);
  Member& member = members_[session];
  member.name = name;
  if (member.release == &admitted && member.serving == serving) return false;
  if (member.release != nullptr) --member.release->consumers;
  ++admitted.consumers;
  member.release = &admitted;
  member.serving = serving;
  settled_ = false;
  return true;
}

void QueueVerdicts::unseat(SessionId session) {
  if (const auto seated = members_.extract(session)) --seated.mapped().release->consumers;
  settled_ = false;
}

void QueueVerdicts::overrule(const std::string& release, wire::Verdict verdict) {
  Release& found = releases_.at(release);
  if (found.record.verdict() == verdict) return;
  found.record.set_overruled(true);
  set_verdict(release, found, verdict, "an operator says so");
}

void QueueVerdicts::set_breaker(Queue& queue, bool on) {
  if (queue.record.breaker() != on) breaker_ = {};
  if (!on && queue.record.breaker_open()) {
    log().info("the breaker of queue {} is closed: it was turned off", queue_);
    ++context_.metrics.verdicts["breaker_closed"];
  }
  stored::Queue& record = jobs_.queues.edit(queue);
  record.set_breaker(on);
  record.set_breaker_open(on && record.breaker_open());
  settled_ = false;
}

void QueueVerdicts::forget_releases() {
  context_.rejected.reset();
  for (const auto& [name, release] : std::exchange(releases_, {})) {
    ledger_.erase(Table::releases, named(within(queue_, name)));
  }
}

void QueueVerdicts::set_verdict(const std::string& name, Release& release, wire::Verdict verdict,
                                const char* why) {
  stored::Release& record = release.record;
  record.set_verdict(verdict);
  context_.rejected.reset();
  release.dirty = true;
  settled_ = false;
  const char* word = verdict == wire::VERDICT_PROVEN  ? "proven"
                     : verdict == wire::VERDICT_TRIAL ? "trial"
                                                      : "rejected";
  ++context_.metrics.verdicts[word];
  const std::uint64_t runs = record.failed() + record.succeeded();
  const std::string evidence =
      runs == 0 ? ""
                : fmt::format("; it failed {} of {} first attempts, and proven releases {} of {}",
                              record.failed(), runs, record.control_failed(),
                              record.control_failed() + record.control_succeeded());
  log().log(verdict == wire::VERDICT_REJECTED ? spdlog::level::warn : spdlog::level::info,
            "release {} is {}{} on queue {}: {}{}", name.empty() ? "(no label)" : printable(name),
            release.on_trial() ? "on " : "", word, queue_, why, evidence);
}

void QueueVerdicts::count_runs(std::span<const EndedRun> runs) {
  const Lease& lease = *runs.front().lease;
  const auto seated = members_.find(lease.session());
  Health* health = seated != members_.end() ? &seated->second.health : nullptr;
  const auto known = releases_.find(lease.record.release());
  Release* release = known != releases_.end() ? &known->second : nullptr;
  const bool for_breaker =
      lease.queue.record.breaker() && release != nullptr && release->record.verdict() == best_;

  for (const EndedRun& run : runs) {
    if (run.end == wire::Run::HANDED_BACK || run.end == wire::Run::INTERRUPTED ||
        is_pause(run.end)) {
      if (health != nullptr) health->note_hand_back();
      continue;
    }
    // A crash is one failure, however many jobs it takes along: most may never have started.
    if (run.end == wire::Run::LOST && run.first_attempt) {
      if (std::ranges::count(crashed_, lease.session()) > 0) continue;
      crashed_.push_back(lease.session());
    }
    const bool failed = run.end != wire::Run::SUCCEEDED;
    if (failed) settled_ = false;
    if (!failed) ++successes_;
    if (health != nullptr) health->note(failed, run.first_attempt);
    if (release != nullptr && run.first_run) release->fresh.add(failed);
    if (for_breaker) {
      breaker_.note(failed, run.first_attempt, meta_.now());
      prober_ = failed ? std::nullopt : std::optional{lease.session()};
    } else if (lease.queue.record.breaker_open()) {
      trial_probes_.note(failed, run.first_attempt, meta_.now());
    }
  }
  if (settled_ && health != nullptr) health->judge({}, meta_.now());
}

void QueueVerdicts::judge() {
  crashed_.clear();
  if (!settled_) find_leaders();
  judge_releases();
  if (settled_) return;
  find_leaders();
  judge_members();

  Queue* queue = jobs_.queues.find(queue_);
  const bool has_breaker = queue != nullptr && queue->record.breaker();
  if (has_breaker) judge_breaker(*queue);
  unrestricted_ = !has_breaker || (!queue->record.breaker_open() && breaker_.streak() == 0);
  settled_ = unrestricted_ && meta_.now() >= context_.gathering_until;
  trusted_ = 0;
  for (const auto& [session, member] : members_) {
    if (member.serving && trusts(member)) ++trusted_;
    if (!trusts(member) || member.health.doubtful()) unrestricted_ = false;
    if (!leads(member) || !member.health.spotless()) settled_ = false;
  }
}

// The verdicts are numbered from the best.
void QueueVerdicts::find_leaders() {
  best_ = meta_.now() < context_.gathering_until ? wire::VERDICT_PROVEN : wire::VERDICT_REJECTED;
  for (const auto& [session, member] : members_) {
    if (member.serving) best_ = std::min(best_, member.release->record.verdict());
  }
}

void QueueVerdicts::judge_releases() {
  Release::Control control;
  for (const auto& [name, release] : releases_) {
    if (release.record.verdict() == wire::VERDICT_PROVEN)
      control.runs = control.runs + release.fresh;
  }
  const double before = control_failing_;
  control_failing_ = control.runs.blend_into(before, 0.75);
  control.failing = std::max(before, control_failing_);

  // Only counts change outside a trial, and a restart may lose the last of those.
  constexpr std::int64_t save_interval_ms = 1000;
  const std::int64_t now = meta_.now();
  for (auto& [name, release] : releases_) {
    const bool ran = release.fresh.total() > 0;
    if (ran || (release.on_trial() && release.consumers > 0 && control.runs.total() > 0)) {
      if (release.on_trial() || now >= release.saved + save_interval_ms) release.dirty = true;
      const bool compared = best_ == wire::VERDICT_PROVEN;
      const wire::Verdict verdict = release.judge(compared ? &control : nullptr);
      if (verdict != release.record.verdict()) {
        set_verdict(name, release, verdict, compared ? "its trial has ended" : "it works alone");
      }
    }
    if (!std::exchange(release.dirty, false)) continue;
    release.saved = now;
    if (labelled()) ledger_.put(Table::releases, named(within(queue_, name)), release.record);
  }
}

void QueueVerdicts::judge_members() {
  double failing = 0;
  std::size_t peers = 0;
  const auto is_peer = [&](const Member& member) { return member.serving && trusts(member); };
  for (const auto& [session, member] : members_) {
    if (!is_peer(member)) continue;
    failing += member.health.failing();
    ++peers;
  }
  for (auto& [session, member] : members_) {
    if (is_peer(member)) {
      failing -= member.health.failing();
      --peers;
    }
    std::optional<Health::Peers> others;
    if (context_.quarantines && peers > 0 && leads(member)) {
      others = Health::Peers{std::max(failing, 0.0) / static_cast<double>(peers), successes_};
    }
    judge_member(member, others);
    if (is_peer(member)) {
      failing += member.health.failing();
      ++peers;
    }
  }
}

void QueueVerdicts::judge_member(Member& member, const std::optional<Health::Peers>& peers) {
  Health& health = member.health;
  const bool was_quarantined = health.quarantined();
  health.judge(peers, meta_.now());
  if (health.quarantined() == was_quarantined) return;
  ++context_.metrics.verdicts[was_quarantined ? "restored" : "quarantined"];
  const double percent = 100 * peers.value_or(Health::Peers{}).failing;
  if (!was_quarantined) {
    log().warn(
        "consumer {} is quarantined on queue {}: it failed {} of {} first attempts, while its "
        "peers fail {:.0f}%",
        printable(member.name), queue_, health.evidence().failed, health.evidence().total(),
        percent);
  } else {
    log().info("consumer {} is out of quarantine on queue {}: {}", printable(member.name), queue_,
               peers ? fmt::format("its last job {}, and its peers fail {:.0f}%",
                                   health.failed_last() ? "failed" : "succeeded", percent)
                     : "it has no peer to be compared with");
  }
}

void QueueVerdicts::judge_breaker(Queue& queue) {
  if (queue.record.breaker_open()) {
    if (!breaker_.should_close()) return;
    log().info(
        "the breaker of queue {} is closed: {} jobs succeeded in a row, after {} failed probes",
        queue_, Breaker::probes_to_close, breaker_.failed_probes());
    ++context_.metrics.verdicts["breaker_closed"];
    jobs_.queues.edit(queue).set_breaker_open(false);
    breaker_ = {};
    return;
  }
  if (!breaker_.should_open()) return;
  std::size_t serving = 0;
  std::size_t failing = 0;
  for (const auto& [session, member] : members_) {
    if (!member.serving || !trusts(member)) continue;
    ++serving;
    if (member.health.failed_last()) ++failing;
  }
  if (2 * failing <= serving) return;
  log().warn(
      "the breaker of queue {} is open: {:.0f}% of its latest jobs failed, on {} of {} consumers",
      queue_, 100 * breaker_.failing(), failing, serving);
  ++context_.metrics.verdicts["breaker_opened"];
  jobs_.queues.edit(queue).set_breaker_open(true);
  breaker_.open(meta_.now());
  trial_probes_.open(meta_.now());
}

std::int64_t QueueVerdicts::next_probe(const Member& member) const {
  constexpr std::int64_t head_start_ms = 1000;
  const auto prober = prober_ ? members_.find(*prober_) : members_.end();
  const bool yields = prober != members_.end() && &prober->second != &member;
  return breaker_.next_probe() + (yields ? head_start_ms : 0);
}

std::uint64_t QueueVerdicts::allowance(const Member& member, const Queue& queue, bool prefetch,
                                       std::int64_t& wake) const {
  const auto probe_at = [&](std::int64_t time) -> std::uint64_t {
    if (prefetch) return 0;
    if (time <= meta_.now()) return 1;
    wake = std::min(wake, time);
    return 0;
  };
  const Release& release = *member.release;
  if (!leads(member)) {
    if (!release.on_trial() || prefetch) return 0;
    if (queue.record.breaker_open()) return probe_at(trial_probes_.next_probe());
    // While the proven consumers are all busy it earns nothing, and jobs would wait beside it.
    constexpr std::int64_t stall_ms = 1000;
    if (release.allowance() > 0 || release.record.unweighed() > 0) return release.allowance();
    const auto oldest = queue.ages.oldest();
    return oldest ? probe_at(std::max(last_sent_, *oldest) + stall_ms) : 0;
  }
  if (queue.record.breaker_open()) return trusts(member) ? probe_at(next_probe(member)) : 0;
  if (member.health.quarantined()) return probe_at(member.health.next_probe());
  const bool wary = member.health.doubtful() || (queue.record.breaker() && breaker_.streak() >= 3);
  return prefetch && wary ? 0 : UINT64_MAX;
}

void QueueVerdicts::note_sent(SessionId session, const Queue& queue, std::uint64_t jobs) {
  Member& member = members_.at(session);
  last_sent_ = meta_.now();
  if (queue.record.breaker_open()) {
    (leads(member) ? breaker_ : trial_probes_).note_probe(meta_.now());
  } else if (!leads(member)) {
    member.release->spend(jobs);
  } else if (member.health.quarantined()) {
    member.health.note_probe(meta_.now());
  } else {
    for (auto& [name, release] : releases_) {
      if (release.on_trial()) release.earn(jobs);
    }
  }
}

}  // namespace drainq::producer
