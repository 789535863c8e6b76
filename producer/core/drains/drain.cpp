// Takes consumers out of service, at an operator's word.
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <set>
#include <string>

#include "producer/core/features.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/views/views.h"

namespace drainq::producer {
namespace {

// A drained session may be out of reach just now, and is meant all the same.
std::set<SessionId> sessions_meant(Sessions& sessions, const wire::Drain& request) {
  const auto is_meant = [&](const std::string& name, const std::string& release) {
    return request.has_consumer() ? name == request.consumer() : release == request.release();
  };
  std::set<SessionId> ids;
  if (request.action() != wire::Drain::DRAIN) {
    for (const auto& [id, drained] : sessions.drains().all()) {
      if (is_meant(drained.consumer(), drained.release())) ids.insert(id);
    }
  }
  if (request.action() != wire::Drain::AWAIT) {
    for (const auto& [id, session] : sessions.all()) {
      if (!session.left && is_meant(session.name, session.release)) ids.insert(id);
    }
  }
  return ids;
}

Progress answer_drain(Parts& parts, const wire::Drain& request, wire::DrainReport& report,
                      Call& call) {
  Sessions& sessions = parts.sessions;
  const bool awaits = request.action() == wire::Drain::AWAIT;
  call.watch = {.again = poll_interval};
  if (!awaits && !sessions.gathered()) return Progress::later;
  if (!wire::Drain::Action_IsValid(request.action()) ||
      request.whom_case() == wire::Drain::WHOM_NOT_SET) {
    throw UsageError{"a Drain needs a valid action, and a consumer or a release"};
  }
  const std::set<SessionId> ids = sessions_meant(sessions, request);
  if (ids.empty() && !awaits) {
    throw Refused{
        wire::Refusal::NOT_FOUND,
        fmt::format("no consumer {} '{}' is connected; see `drainq status`",
                    request.has_consumer() ? "named" : "of release",
                    printable(request.consumer() + request.release(), limits::name_bytes))};
  }
  for (const SessionId id : ids) {
    if (!awaits) {
      sessions.set_drained(id, request.action() == wire::Drain::DRAIN);
    }
    const auto known = sessions.all().find(id);
    if (known == sessions.all().end()) continue;
    describe_consumer(parts, known->second, *report.add_consumers());
    report.set_held(report.held() + parts.jobs.leases.holding(id).jobs);
  }
  join_pools(sessions, *report.mutable_consumers());
  std::ranges::sort(*report.mutable_consumers(), {}, &wire::Consumer::name);
  return awaits && call.may_hold && report.held() != 0 ? Progress::held : Progress::answered;
}

std::string audit_drain(const wire::Drain& drain, const wire::DrainReport& /*report*/) {
  if (drain.action() == wire::Drain::AWAIT) return {};
  return fmt::format("{} {}",
                     drain.action() == wire::Drain::DRAIN ? "drained" : "undid the drain of",
                     drain.has_release() ? "release " + in_quotes(drain.release())
                                         : "consumer " + in_quotes(drain.consumer()));
}

}  // namespace

void serve_drain(Parts& parts) {
  const auto intent = [](const wire::Drain& request) {
    return Intent{request.action() == wire::Drain::AWAIT ? Purpose::operate : Purpose::change};
  };
  parts.kinds.add<wire::Drain, wire::DrainReport>(
      {.intent = intent,
       .answer = std::bind_front(answer_drain, std::ref(parts)),
       .audit = audit_drain,
       .needs_all_queues = "drain consumers"});
}

}  // namespace drainq::producer
