#include "tests/simulation/operator.h"

#include <algorithm>

namespace drainq::simulation {

Operator::Operator(Cluster& cluster) : cluster_(cluster) {
  World& world = cluster.world;
  for (const QueuePlan& queue : cluster.plan.queues) {
    if (!queue.breaker) continue;
    wire::Request request;
    request.mutable_configure()->set_queue(queue.name);
    request.mutable_configure()->set_breaker(true);
    call_some_time(request);
  }
  if (cluster.plan.releases.size() == 1 || world.chance(30)) return;
  wire::Request request;
  request.mutable_releases()->set_name(world.pick(cluster.plan.releases));
  request.mutable_releases()->set_overrule(world.chance(70) ? wire::VERDICT_REJECTED
                                                            : wire::VERDICT_PROVEN);
  call_some_time(request);
}

void Operator::call_some_time(const wire::Request& request) {
  ++errands_;
  cluster_.world.after(cluster_.world.between(0ms, cluster_.plan.span), [this, request] {
    cluster_.client.call(request, [this](const wire::Reply& reply) {
      require(!reply.has_refusal() || reply.refusal().reason() == wire::Refusal::NOT_FOUND,
              "the operator is refused: {}", reply.refusal().message());
      overruled_.MergeFrom(reply.releases());
      --errands_;
    });
  });
}

void Operator::audit(const std::vector<wire::Job>& jobs, const wire::StatusReport& status) const {
  for (const wire::Release& told : overruled_.releases()) {
    require(std::ranges::any_of(status.releases(),
                                [&](const wire::Release& now) {
                                  return now.name() == told.name() && now.queue() == told.queue() &&
                                         now.verdict() == told.verdict();
                                }),
            "the verdict on release '{}' of {} is lost", told.name(), told.queue());
  }
  for (const QueuePlan& queue : cluster_.plan.queues) {
    const auto listed = std::ranges::find(status.queues(), queue.name, &wire::Queue::name);
    require(queue.breaker == (listed != status.queues().end() && listed->breaker()),
            "the breaker of {} is not as it was set", queue.name);
  }
  const auto check = [&](const wire::Job& job, const wire::Run& run) {
    for (const auto& consumer : cluster_.consumers) {
      require(consumer->name() != run.consumer() || consumer->release() == run.release(),
              "job {} ran on {}, which is not of release '{}'", job.id(), run.consumer(),
              run.release());
    }
  };
  for (const wire::Job& job : jobs) {
    check(job, job.outcome());
    for (const wire::Run& run : job.runs()) check(job, run);
  }
}

}  // namespace drainq::simulation
