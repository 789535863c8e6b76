// What clients ask of the verdicts.
#include <spdlog/fmt/fmt.h>

#include <string>

#include "common/limits.h"
#include "common/text/text.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/verdicts/verdicts.h"

namespace drainq::producer {
namespace {

// A queue that has had no jobs cannot hold a release up, but nor can it vouch for one.
wire::Verdict overall_verdict(const wire::ReleaseReport& report) {
  bool vouched = false;
  bool untried = report.releases().empty();
  bool undecided = false;
  for (const wire::Release& each : report.releases()) {
    if (each.verdict() == wire::VERDICT_REJECTED) return wire::VERDICT_REJECTED;
    if (each.verdict() == wire::VERDICT_PROVEN) {
      vouched = vouched || each.succeeded() > 0;
    } else {
      (each.had_jobs() ? undecided : untried) = true;
    }
  }
  return undecided || (untried && !vouched) ? wire::VERDICT_TRIAL : wire::VERDICT_PROVEN;
}

std::string audit_overrule(const wire::Releases& request, const wire::ReleaseReport& /*report*/) {
  return fmt::format(
      "{} release {}{}", request.overrule() == wire::VERDICT_PROVEN ? "accepted" : "rejected",
      in_quotes(request.name()), request.queue().empty() ? "" : " on queue " + request.queue());
}

}  // namespace

// Of all queues, if `only_queue` is empty.
std::vector<QueueVerdicts*> Verdicts::labelled(const std::string& only_queue) {
  const auto [first, end] = only_queue.empty() ? std::pair{by_queue_.begin(), by_queue_.end()}
                                               : by_queue_.equal_range(only_queue);
  std::vector<QueueVerdicts*> found;
  for (auto each = first; each != end; ++each) {
    if (each->second.labelled()) found.push_back(&each->second);
  }
  return found;
}

Verdicts::Holds Verdicts::holds() const {
  Holds holds;
  for (const auto& [token, lease] : jobs_.leases.all()) {
    holds[{&lease.queue, lease.record.release()}] += lease.jobs;
  }
  return holds;
}

void Verdicts::describe(const QueueVerdicts& verdicts, const std::string& name, const Holds& holds,
                        wire::Release& out) {
  const Release& release = verdicts.releases().at(name);
  const stored::Release& record = release.record;
  out.set_name(name);
  out.set_queue(verdicts.queue());
  out.set_verdict(record.verdict());
  out.set_succeeded(record.succeeded());
  out.set_failed(record.failed());
  out.set_control_succeeded(record.control_succeeded());
  out.set_control_failed(record.control_failed());
  out.set_overruled(record.overruled());
  out.set_consumers(release.consumers);
  const Queue* queue = jobs_.queues.find(verdicts.queue());
  if (const auto held = holds.find({queue, name}); held != holds.end()) out.set_holds(held->second);
  out.set_had_jobs(record.succeeded() + record.failed() + record.control_succeeded() +
                           record.control_failed() >
                       0 ||
                   (queue != nullptr && queue->running > 0));
}

void Verdicts::serve(RequestKinds& kinds) {
  const auto intent = [](const wire::Releases& request) {
    return Intent{
        request.overrule() == wire::VERDICT_UNSPECIFIED ? Purpose::survey : Purpose::change,
        request.queue()};
  };
  kinds.add<wire::Releases, wire::ReleaseReport>(
      {.intent = intent,
       .answer = std::bind_front(&Verdicts::answer, this),
       .audit = audit_overrule});
}

Progress Verdicts::answer(const wire::Releases& request, wire::ReleaseReport& report, Call& call) {
  const wire::Verdict verdict = request.overrule();
  const bool overrules = verdict != wire::VERDICT_UNSPECIFIED;
  if (overrules && (!request.has_name() ||
                    (verdict != wire::VERDICT_PROVEN && verdict != wire::VERDICT_REJECTED))) {
    throw UsageError{"only a release that is named can be accepted or rejected"};
  }
  if (!request.queue().empty()) check_name("queue", request.queue());
  const Holds held = holds();
  for (QueueVerdicts* verdicts : labelled(request.queue())) {
    if (!call.rights.covers(verdicts->queue())) continue;
    for (const auto& [name, release] : verdicts->releases()) {
      if (request.has_name() && name != request.name()) continue;
      if (overrules) judge_soon(*verdicts).overrule(name, verdict);
      describe(*verdicts, name, held, *report.add_releases());
    }
  }
  if (overrules && report.releases().empty()) {
    throw Refused{
        wire::Refusal::NOT_FOUND,
        fmt::format("no consumer {} has served {}; see `drainq release list`",
                    request.name().empty()
                        ? "without a label"
                        : "of release '" + printable(request.name(), limits::name_bytes) + "'",
                    request.queue().empty() ? "a queue" : "queue " + request.queue())};
  }
  if (request.has_name()) report.set_verdict(overall_verdict(report));
  return Progress::answered;
}

void Verdicts::set_breaker(Queue& queue, bool on) {
  judge_soon(of_queue(queue.name)).set_breaker(queue, on);
}

std::span<const std::string> Verdicts::rejecting_queues(const std::string& label) {
  if (!context_.rejected) {
    context_.rejected.emplace();
    for (const auto& [queue, verdicts] : by_queue_) {
      for (const auto& [name, release] : verdicts.releases()) {
        if (release.record.verdict() == wire::VERDICT_REJECTED)
          (*context_.rejected)[name].push_back(queue);
      }
    }
  }
  const auto found = context_.rejected->find(label);
  if (label.empty() || found == context_.rejected->end()) return {};
  return found->second;
}

void Verdicts::forget(const std::string& queue) {
  const auto found = by_queue_.find(queue);
  if (found == by_queue_.end()) return;
  QueueVerdicts& verdicts = judge_soon(found->second);
  if (Queue* stored = jobs_.queues.find(queue)) verdicts.set_breaker(*stored, false);
  if (verdicts.members().empty()) verdicts.forget_releases();
}

void Verdicts::describe(const wire::Status& request, wire::StatusReport& report) {
  const bool by_batch = request.queue().empty() && !request.batch().empty();
  const auto shown = labelled(by_batch ? report.batches(0).queue() : request.queue());
  const Holds held = shown.empty() ? Holds{} : holds();
  for (const QueueVerdicts* verdicts : shown) {
    for (const auto& [name, release] : verdicts->releases()) {
      describe(*verdicts, name, held, *report.add_releases());
    }
  }
  std::map<SessionId, wire::Consumer*> consumers;
  for (wire::Consumer& consumer : *report.mutable_consumers()) {
    consumers.emplace(SessionId{consumer.session()}, &consumer);
  }
  for (const auto& [queue, verdicts] : restricted_) {
    for (const auto& [session, member] : verdicts->members()) {
      if (member.health.quarantined() && consumers.contains(session)) {
        consumers.at(session)->add_quarantined(verdicts->queue());
      }
    }
  }
  if (!request.metrics()) return;
  for (const auto& [verdict, times] : context_.metrics.verdicts) {
    wire::StatusReport::VerdictCount& count = *report.add_verdict_counts();
    count.set_verdict(verdict);
    count.set_times(times);
  }
}

}  // namespace drainq::producer
