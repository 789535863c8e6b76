#include "producer/core/views/consumer_views.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "common/text/text.h"
#include "producer/core/ledger/refused.h"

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

void add_pool(wire::Consumer& whole, const wire::Consumer& part) {
  wire::Consumer& pool = *whole.add_pools();
  *pool.mutable_queues() = part.queues();
  pool.set_slots(part.slots());
  pool.set_running(part.running());
}

}  // namespace

void describe_consumer(const Sessions& sessions, const Leases& leases, const Meta& meta,
                       const Session& session, wire::Consumer& out) {
  out.set_name(session.name);
  out.set_release(session.release);
  for (const std::string& queue : session.queues) out.add_queues(queue);
  out.set_slots(session.slots);
  out.set_running(static_cast<std::uint32_t>(
      std::min<std::uint64_t>(leases.holding(session.id).jobs, session.slots)));
  out.set_drained(sessions.drains().has(session.id));
  out.set_draining(session.credit.draining() || out.drained());
  out.set_session(raw(session.id));
  out.set_trouble(session.credit.trouble().substr(0, limits::key_bytes));
  out.set_address(session.address);
  out.set_version(session.version);
  if (session.started) out.set_uptime_ms(meta.now() - *session.started);
  out.set_recent_attempts(session.recent.at(meta.now()).attempts);
  out.set_recent_failures(session.recent.at(meta.now()).failures);
}

void join_pools(Sessions& sessions, google::protobuf::RepeatedPtrField<wire::Consumer>& consumers) {
  std::map<SessionId, wire::Consumer*> listed;
  for (wire::Consumer& each : consumers) listed.emplace(SessionId{each.session()}, &each);
  std::set<std::uint64_t> joined;
  for (wire::Consumer& part : consumers) {
    const Session& session = sessions.all().at(SessionId{part.session()});
    if (session.part_of == SessionId{} || !listed.contains(session.part_of)) continue;
    const Session& first = sessions.all().at(session.part_of);
    if (first.owner != session.owner || first.part_of != SessionId{}) continue;
    wire::Consumer& whole = *listed.at(first.id);
    if (whole.pools().empty()) add_pool(whole, whole);
    add_pool(whole, part);
    whole.mutable_queues()->MergeFrom(part.queues());
    whole.mutable_quarantined()->MergeFrom(part.quarantined());
    whole.set_slots(whole.slots() + part.slots());
    whole.set_running(whole.running() + part.running());
    whole.set_recent_attempts(whole.recent_attempts() + part.recent_attempts());
    whole.set_recent_failures(whole.recent_failures() + part.recent_failures());
    if (whole.trouble().empty()) whole.set_trouble(part.trouble());
    joined.insert(part.session());
  }
  const auto is_joined = [&](const wire::Consumer& each) {
    return joined.contains(each.session());
  };
  consumers.erase(std::remove_if(consumers.begin(), consumers.end(), is_joined), consumers.end());
}

void answer_drain(Sessions& sessions, const Leases& leases, const Meta& meta,
                  const wire::Drain& request, wire::DrainReport& report) {
  if (!wire::Drain::Action_IsValid(request.action()) ||
      request.whom_case() == wire::Drain::WHOM_NOT_SET) {
    throw UsageError{"a Drain needs a valid action, and a consumer or a release"};
  }
  const std::set<SessionId> ids = sessions_meant(sessions, request);
  if (ids.empty() && request.action() != wire::Drain::AWAIT) {
    throw Refused{
        wire::Refusal::NOT_FOUND,
        fmt::format("no consumer {} '{}' is connected; see `drainq status`",
                    request.has_consumer() ? "named" : "of release",
                    printable(request.consumer() + request.release(), limits::name_bytes))};
  }
  for (const SessionId id : ids) {
    if (request.action() != wire::Drain::AWAIT) {
      sessions.set_drained(id, request.action() == wire::Drain::DRAIN);
    }
    const auto known = sessions.all().find(id);
    if (known == sessions.all().end()) continue;
    describe_consumer(sessions, leases, meta, known->second, *report.add_consumers());
    report.set_held(report.held() + leases.holding(id).jobs);
  }
  join_pools(sessions, *report.mutable_consumers());
  std::ranges::sort(*report.mutable_consumers(), {}, &wire::Consumer::name);
}

}  // namespace drainq::producer
