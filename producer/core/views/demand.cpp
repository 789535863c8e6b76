
#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "producer/core/views/views.h"

namespace drainq::producer {
namespace {

// So many starts a second keep so many slots busy, going by how long the queue's runs have taken.
std::uint64_t slots_at_rate(const Queue& queue, double rate) {
  const double slots = std::ceil(rate * queue.metrics.run.mean());
  return static_cast<std::uint64_t>(std::clamp(slots, 1.0, 1e15));
}

// How many more of the tenant's jobs could be running.
std::uint64_t room_of_tenant(const Queue& queue, Tenants& tenants, const std::string& tenant,
                             std::int64_t now) {
  const stored::Tenant& record = tenants.get(queue, tenant);
  if (record.paused() || record.snoozed_until() > now) return 0;
  const double rate = record.rate() > 0 ? record.rate() : queue.record.tenant_rate();
  const std::uint64_t together =
      record.concurrency() > 0 ? record.concurrency() : queue.record.tenant_concurrency();
  const std::uint64_t most = std::min(together > 0 ? together : UINT64_MAX,
                                      rate > 0 ? slots_at_rate(queue, rate) : UINT64_MAX);
  return std::max(left_of(most, queue.running_for(tenant)), tenants.allowance(queue, tenant));
}

// The longest lanes are known by name. Each of the others is taken to have the queue's limits for a
// tenant, and to be long enough for them.
std::uint64_t jobs_that_tenants_allow(const Queue& queue, Tenants& tenants, std::int64_t now) {
  struct Lanes {
    std::uint64_t count = 0;
    std::uint64_t jobs = 0;
  };
  std::map<std::string, Lanes> known;
  std::vector<std::string> names{std::string{}};
  for (const stored::Queue::Lane& lane : queue.record.busiest()) {
    Lanes& lanes = known[names.emplace_back(tenant_of(lane))];
    ++lanes.count;
    lanes.jobs += lane.jobs();
  }
  tenants.read_ahead(queue, names);

  std::uint64_t allowed = 0;
  std::uint64_t other_jobs = queue.runnable() + queue.record.parked();
  std::uint64_t other_parked = queue.record.parked();
  std::uint64_t other_lanes = queue.record.ring_lanes();
  std::uint64_t other_running = queue.running_with_tenant;
  for (const auto& [tenant, lanes] : known) {
    allowed += std::min(lanes.jobs, room_of_tenant(queue, tenants, tenant, now));
    other_jobs = left_of(other_jobs, lanes.jobs);
    other_running = left_of(other_running, queue.running_for(tenant));
    if (tenants.allowance_when_idle(queue, tenant) == 0 && other_parked >= lanes.jobs) {
      other_parked -= lanes.jobs;
    } else {
      other_lanes = left_of(other_lanes, lanes.count);
    }
  }
  other_jobs = left_of(other_jobs, other_parked);

  std::uint64_t each = UINT32_MAX;
  if (queue.record.tenant_concurrency() > 0) each = queue.record.tenant_concurrency();
  if (queue.record.tenant_rate() > 0) {
    each = std::min(each, slots_at_rate(queue, queue.record.tenant_rate()));
  }
  const std::uint64_t in_lanes = std::min(other_jobs, left_of(other_lanes * each, other_running));
  return allowed + in_lanes +
         std::min(other_jobs - in_lanes, room_of_tenant(queue, tenants, {}, now));
}

}  // namespace

std::uint64_t slots_wanted(const Queue& queue, Tenants* tenants, std::int64_t now) {
  const stored::Queue& record = queue.record;
  if (record.paused() || record.snoozed_until() > now) return queue.running;
  const bool has_tenant_limits =
      record.tenant_rows() > 0 || record.tenant_concurrency() > 0 || record.tenant_rate() > 0;
  std::uint64_t slots = queue.running + (tenants != nullptr && has_tenant_limits
                                             ? jobs_that_tenants_allow(queue, *tenants, now)
                                             : queue.runnable());
  if (record.concurrency() > 0) slots = std::min<std::uint64_t>(slots, record.concurrency());
  if (record.breaker_open()) slots = std::min<std::uint64_t>(slots, 1);
  if (record.rate() > 0) {
    const auto starts = static_cast<std::uint64_t>(std::max(queue.tokens_at(now), 0.0));
    slots = std::min(slots, std::max(queue.running + starts, slots_at_rate(queue, record.rate())));
  }
  return std::max(slots, queue.running);
}

}  // namespace drainq::producer
