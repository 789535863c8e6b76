#include <algorithm>
#include <map>

#include "producer/core/views/views.h"

namespace drainq::producer {

// A lane's name there is its priority and then its tenant.
std::string tenant_of(const stored::Queue::Lane& lane) {
  return lane.name().substr(1 + sizeof(std::int64_t));
}

void describe_tenant(Tenants& tenants, const Meta& meta, const Queue& queue,
                     const std::string& name, wire::Tenant& out) {
  const stored::Tenant& record = tenants.get(queue, name);
  out.set_name(name);
  out.set_running(queue.running_for(name));
  for (const stored::Queue::Lane& lane : queue.record.busiest()) {
    if (tenant_of(lane) == name) out.set_ready(out.ready() + lane.jobs());
  }
  out.set_paused(record.paused());
  out.set_concurrency(record.concurrency());
  out.set_rate(record.rate());
  if (record.snoozed_until() > meta.now())
    out.set_snoozed_until(meta.to_unix(record.snoozed_until()));
}

void describe_tenants(Tenants& tenants, const Meta& meta, const Queue& queue, wire::Queue& out) {
  constexpr std::size_t most = 10;
  std::map<std::string, std::uint64_t> jobs{queue.running_by_tenant.begin(),
                                            queue.running_by_tenant.end()};
  for (const stored::Queue::Lane& lane : queue.record.busiest())
    jobs[tenant_of(lane)] += lane.jobs();
  auto names = mapped(jobs, [](const auto& entry) { return entry.first; });
  std::ranges::sort(names, {}, [&](const std::string& name) {
    return std::pair{~jobs.at(name), std::string_view{name}};
  });
  names.resize(std::min(names.size(), most));
  for (std::string& name : tenants.with_settings(queue, 5 * most)) {
    if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  tenants.read_ahead(queue, names);
  for (const std::string& name : names)
    describe_tenant(tenants, meta, queue, name, *out.add_tenants());
}

}  // namespace drainq::producer
