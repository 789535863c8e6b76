#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "producer/core/views/views.h"

namespace drainq::producer {
namespace {

void add_pool(wire::Consumer& whole, const wire::Consumer& part) {
  wire::Consumer& pool = *whole.add_pools();
  *pool.mutable_queues() = part.queues();
  pool.set_slots(part.slots());
  pool.set_running(part.running());
}

}  // namespace

void describe_consumer(Parts& parts, const Session& session, wire::Consumer& out) {
  out.set_name(session.name);
  out.set_release(session.release);
  for (const std::string& queue : session.queues) out.add_queues(queue);
  out.set_slots(session.slots);
  out.set_running(static_cast<std::uint32_t>(
      std::min<std::uint64_t>(parts.jobs.leases.holding(session.id).jobs, session.slots)));
  out.set_drained(parts.sessions.drains().has(session.id));
  out.set_draining(session.credit.draining() || out.drained());
  out.set_session(raw(session.id));
  out.set_trouble(session.credit.trouble().substr(0, limits::key_bytes));
  out.set_address(session.address);
  out.set_version(session.version);
  if (session.started) out.set_uptime_ms(parts.meta.now() - *session.started);
  out.set_recent_attempts(session.recent.at(parts.meta.now()).total());
  out.set_recent_failures(session.recent.at(parts.meta.now()).failed);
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

}  // namespace drainq::producer
