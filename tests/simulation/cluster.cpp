#include "tests/simulation/cluster.h"

namespace drainq::simulation {

Cluster::Cluster(World& in, const Plan& to, Observer& watched_by)
    : world(in),
      plan(to),
      model(watched_by),
      network(world, plan.latency),
      producer(world, plan, network, model),
      client(world, network, "client") {
  add_consumer(true);
  for (int more = world.between(0, 2); more > 0; --more) {
    world.after(world.between(0ms, plan.span / 2), [this] { add_consumer(world.chance(60)); });
  }
}

void Cluster::dismiss_consumers() {
  dismissed_ = true;
  for (const auto& consumer : consumers) consumer->kill();
}

void Cluster::add_consumer(bool for_all_queues) {
  if (dismissed_) return;
  consumer::CoreOptions options{.session = SessionId{world.draw() | 1U},
                                .name = fmt::format("c{}", consumers.size()),
                                .slots = world.between<std::size_t>(1, 3),
                                .grace = world.chance(50) ? 1000ms : world.between(0ms, 200ms)};
  for (const QueuePlan& queue : plan.queues) {
    if (for_all_queues || options.queues.empty()) options.queues.push_back(queue.name);
  }
  options.release = world.pick(plan.releases);
  const auto replace = [this, for_all_queues] {
    world.after(world.between(0ms, 100ms),
                [this, for_all_queues] { add_consumer(for_all_queues); });
  };
  consumers.push_back(
      std::make_unique<Consumer>(world, plan, network, client, model, options, replace));
}

}  // namespace drainq::simulation
