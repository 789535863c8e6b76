// What clients ask of the verdicts.
#include <spdlog/fmt/fmt.h>

#include <algorithm>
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

}  // namespace

void Verdicts::describe(const Jury& jury, const std::string& name, wire::Release& out) {
  const Release& release = jury.releases().at(name);
  const stored::Release& record = release.record;
  out.set_name(name);
  out.set_queue(jury.queue());
  out.set_verdict(record.verdict());
  out.set_succeeded(record.succeeded());
  out.set_failed(record.failed());
  out.set_control_succeeded(record.control_succeeded());
  out.set_control_failed(record.control_failed());
  out.set_overruled(record.overruled());
  out.set_consumers(release.consumers);
  for (const auto& [session, member] : jury.members()) {
    if (member.release == &release) out.set_holds(out.holds() + jobs_.leases.holding(session).jobs);
  }
  const Queue* queue = jobs_.queues.find(jury.queue());
  out.set_had_jobs(record.succeeded() + record.failed() + record.control_succeeded() +
                           record.control_failed() >
                       0 ||
                   (queue != nullptr && queue->running > 0));
}

void Verdicts::answer(const wire::Releases& request, const Rights& rights,
                      wire::ReleaseReport& report) {
  const wire::Verdict verdict = request.overrule();
  const bool overrules = verdict != wire::VERDICT_UNSPECIFIED;
  if (overrules && (!request.has_name() ||
                    (verdict != wire::VERDICT_PROVEN && verdict != wire::VERDICT_REJECTED))) {
    throw UsageError{"only a release that is named can be accepted or rejected"};
  }
  if (!request.queue().empty()) check_name("queue", request.queue());
  for (auto& [queue, jury] : juries_) {
    if (!jury.labelled() || (!request.queue().empty() && queue != request.queue())) continue;
    if (!rights.covers(queue)) continue;
    for (const auto& [name, release] : jury.releases()) {
      if (request.has_name() && name != request.name()) continue;
      if (overrules) summon(jury).overrule(name, verdict);
      describe(jury, name, *report.add_releases());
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
}

void Verdicts::set_breaker(const wire::SetBreaker& request) {
  jobs_.queues.check_room(request.queue());
  summon(jury_of(request.queue())).set_breaker(jobs_.queues.get(request.queue()), request.on());
}

void Verdicts::forget(const std::string& queue) {
  const auto found = juries_.find(queue);
  if (found == juries_.end()) return;
  Jury& jury = summon(found->second);
  if (Queue* stored = jobs_.queues.find(queue)) jury.set_breaker(*stored, false);
  if (jury.members().empty()) jury.forget_releases();
}

void Verdicts::describe(const wire::Status& request, wire::StatusReport& report) {
  const auto shown = [&](const Jury& jury) {
    if (!request.queue().empty()) return jury.queue() == request.queue();
    return request.batch().empty() || jury.queue() == report.batches(0).queue();
  };
  for (const auto& [queue, jury] : juries_) {
    if (!jury.labelled() || !shown(jury)) continue;
    for (const auto& [name, release] : jury.releases())
      describe(jury, name, *report.add_releases());
  }
  for (wire::Consumer& consumer : *report.mutable_consumers()) {
    for (const auto& [queue, jury] : wary_) {
      const auto member = jury->members().find(SessionId{consumer.session()});
      if (member != jury->members().end() && member->second.health.quarantined()) {
        consumer.add_quarantined(jury->queue());
      }
    }
  }
  if (!request.metrics()) return;
  for (const auto& [verdict, times] : court_.metrics.verdicts) {
    wire::StatusReport::VerdictCount& count = *report.add_verdict_counts();
    count.set_verdict(verdict);
    count.set_times(times);
  }
}

}  // namespace drainq::producer
