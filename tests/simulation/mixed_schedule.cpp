#include "tests/simulation/driver.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/mixed_model.h"
#include "tests/simulation/mixed_users.h"
#include "tests/simulation/schedule.h"

namespace drainq::simulation {

Summary run_mixed_schedule(World& world, const Plan& plan) {
  world.trace("a mixed schedule, with a keep of {}", plan.keep.count());
  MixedModel model{world, plan};
  Cluster cluster{world, plan, model};
  MixedUsers users{cluster};
  const Faults faults{cluster};
  Driver driver{cluster};

  driver.watchdog = [&] {
    require(world.now() < faults.healed_at() + 400s, "stuck: a request is never answered");
  };
  driver.run_until([&] { return users.done(); });
  // By then no late copy of a request is about.
  driver.wait(std::max(faults.healed_at() - world.now(), 0ms) + longest_straggle +
              (4 * plan.latency));
  driver.finish_jobs();
  const Time took = world.now();
  driver.empty_store();
  return {.mixed = true,
          .jobs = model.jobs(),
          .runs = model.runs(),
          .steps = model.steps().steps(),
          .undo_jobs = model.steps().undo_jobs(),
          .duration = took,
          .served = model.served()};
}

}  // namespace drainq::simulation
