#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "drainq/client.pb.h"
#include "producer/core/requests/request_kinds.h"
#include "producer/core/verdicts/offers.h"
#include "producer/core/verdicts/queue_verdicts.h"

namespace drainq::producer {

// The way into this folder: who may have a queue's jobs, going by how runs have ended. It covers
// quarantines, the trials of releases, and breakers. docs/releases.md has the rules.
class Verdicts : public UsesJobs {
 public:
  Verdicts(Jobs& jobs, Metrics& metrics, bool quarantines);

  // ---- For the sessions. `open_queues` is sorted.
  void seat(SessionId session, const std::string& name, const std::string& release,
            std::span<const std::string> queues, std::span<const std::string> open_queues);
  void unseat(SessionId session);

  // Takes in the turn's news. Call it once, just before the dispatch.
  void judge();

  // ---- For the dispatcher, about a session and a queue that it serves. What is denied only for
  // now is offered again then.
  Offers& offers() { return offers_; }
  std::uint64_t allowance(SessionId session, const Queue& queue, bool prefetch);
  [[nodiscard]] bool trusts(SessionId session, const Queue& queue) const;
  // Whether the job has run before, and is to wait a little for another consumer or a better time.
  bool passes_over(SessionId session, const Queue& queue, Job job) {
    return job.has_run() && holds_back(session, queue, job);
  }
  // Which of these upcoming jobs is to probe a queue whose breaker is open.
  JobId choose_probe(const Queue& queue, std::span<const JobId> upcoming);
  void note_sent(SessionId session, const Queue& queue, std::uint64_t jobs);

  // How soon a queue is offered again, although nothing arrives.
  [[nodiscard]] std::chrono::milliseconds next_timeout() const;

  // ---- For clients (verdict_requests.cpp).
  void serve(RequestKinds& kinds);
  void set_breaker(Queue& queue, bool on);
  void describe(const wire::Status& request, wire::StatusReport& report);
  // None for the empty label, which unrelated programs share.
  std::span<const std::string> rejecting_queues(const std::string& label);
  // For a queue that is deleted. While a consumer serves it, the verdicts on releases stay.
  void forget(const std::string& queue);

 private:
  using Holds = std::map<std::pair<const Queue*, std::string_view>, std::uint64_t>;  // By release.

  Progress answer(const wire::Releases& request, wire::ReleaseReport& report, Call& call);
  QueueVerdicts& of_queue(const std::string& queue);
  QueueVerdicts& judge_soon(QueueVerdicts& verdicts);
  void count_runs(std::span<const EndedRun> runs);
  void drop_if_idle(QueueVerdicts& verdicts);
  bool holds_back(SessionId session, const Queue& queue, Job job);
  std::vector<QueueVerdicts*> labelled(const std::string& only_queue);
  [[nodiscard]] Holds holds() const;
  void describe(const QueueVerdicts& verdicts, const std::string& name, const Holds& holds,
                wire::Release& out);

  VerdictContext context_;
  Offers offers_;
  std::map<std::string, QueueVerdicts> by_queue_;
  std::map<std::string_view, QueueVerdicts*> restricted_;  // Usually empty.
  std::vector<QueueVerdicts*> to_judge_;                   // In this turn.
  std::map<SessionId, std::vector<QueueVerdicts*>> seats_;
  std::map<JobId, SessionId> failed_on_;  // Of some of the jobs that will be retried.
  std::set<JobId> snoozed_;               // Some of those whose last run was a snooze.
  bool gathering_ = false;
};

}  // namespace drainq::producer
