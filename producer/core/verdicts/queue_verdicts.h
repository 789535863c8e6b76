#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "producer/core/jobs/jobs.h"
#include "producer/core/verdicts/breaker.h"
#include "producer/core/verdicts/health.h"
#include "producer/core/verdicts/release.h"

namespace drainq::producer {

// What the verdicts of all queues share.
struct VerdictContext {
  Metrics& metrics;
  bool quarantines = true;
  // Until then a producer that has just started expects proven consumers to come back.
  std::int64_t gathering_until = 0;
  // The queues that have rejected each label. Found when asked for, and forgotten at each verdict.
  std::optional<std::map<std::string, std::vector<std::string>>> rejected = {};
};

// The verdicts on one queue: on its consumers, on their releases, and on the queue itself.
//
// Of the consumers that serve it, those whose release has the best verdict *lead*. Only they are
// quarantined, and never the last of them, so somebody always gets all the work.
class QueueVerdicts : public UsesJobs {
 public:
  struct Member {
    std::string name;
    Release* release = nullptr;
    bool serving = false;
    Health health;
  };

  QueueVerdicts(Jobs& jobs, VerdictContext& context, std::string queue)
      : UsesJobs(jobs), context_(context), queue_(std::move(queue)) {}

  void restore(const std::string& release, stored::Release record);
  // Returns whether that changes anything.
  bool seat(SessionId session, const std::string& name, const std::string& release, bool serving);
  void unseat(SessionId session);
  void overrule(const std::string& release, wire::Verdict verdict);
  void set_breaker(Queue& queue, bool on);
  void forget_releases();

  // The runs are of one lease. judge() must follow in the same turn.
  void count_runs(std::span<const EndedRun> runs);
  void judge();

  // Whether every member may have any number of jobs.
  [[nodiscard]] bool unrestricted() const { return unrestricted_; }
  [[nodiscard]] bool trusts(const Member& member) const {
    return leads(member) && !member.health.quarantined();
  }
  [[nodiscard]] std::size_t trusted() const { return trusted_; }
  // Lowers `wake` if the answer is 0 only for now.
  std::uint64_t allowance(const Member& member, const Queue& queue, bool prefetch,
                          std::int64_t& wake) const;
  void note_sent(SessionId session, const Queue& queue, std::uint64_t jobs);

  [[nodiscard]] const std::string& queue() const { return queue_; }
  [[nodiscard]] const std::map<SessionId, Member>& members() const { return members_; }
  [[nodiscard]] const std::map<std::string, Release>& releases() const { return releases_; }
  [[nodiscard]] const Breaker& breaker() const { return breaker_; }

  // Until a release has a label there is nothing to tell apart, and nothing is stored.
  [[nodiscard]] bool labelled() const { return releases_.size() > releases_.count({}); }

  bool will_be_judged = false;  // Verdicts keeps this.

 private:
  Release& admit(const std::string& name);
  void set_verdict(const std::string& name, Release& release, wire::Verdict verdict,
                   const char* why);
  void judge_releases();
  void find_leaders();
  void judge_members();
  void judge_member(Member& member, const std::optional<Health::Peers>& peers);
  void judge_breaker(Queue& queue);
  [[nodiscard]] std::int64_t next_probe(const Member& member) const;
  [[nodiscard]] bool leads(const Member& member) const {
    return member.release->record.verdict() == best_;
  }

  VerdictContext& context_;
  std::string queue_;
  std::map<SessionId, Member> members_;
  std::map<std::string, Release> releases_;  // Consumers with no label are under "".
  Breaker breaker_;
  // Behind an open breaker, whoever has passed a probe gets the next: a peer may be broken.
  std::optional<SessionId> prober_;
  // Releases on trial probe apart, since one may be the cure. They close it only once proven.
  Breaker trial_probes_;
  std::int64_t last_sent_ = 0;

  wire::Verdict best_ = wire::VERDICT_PROVEN;
  std::size_t trusted_ = 0;
  std::uint64_t successes_ = 0;
  double control_failing_ = 0;
  bool unrestricted_ = true;
  bool settled_ = false;  // Successes can change nothing, so the members need not be gone through.
  std::vector<SessionId> crashed_;  // In this turn.
};

}  // namespace drainq::producer
