#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <set>

#include "drainq/client.pb.h"
#include "tests/simulation/plan.h"
#include "tests/simulation/world.h"

namespace drainq::simulation {

struct Summary {
  bool mixed = false;
  bool gentle = false;
  std::size_t jobs = 0;
  std::size_t runs = 0;
  std::size_t steps = 0;
  std::size_t undo_jobs = 0;
  Time duration{};
  std::set<wire::Request::BodyCase> served{};  // In a mixed schedule.
};

// These run the work and the faults, heal everything, wait for every job to be final, and check the
// outcome. They throw Violation, or StoreRefused, which no schedule gives a reason for.
Summary run_planned_schedule(World& world, const Plan& plan);
Summary run_mixed_schedule(World& world, const Plan& plan);

inline Summary run_schedule(std::uint64_t seed, std::ostream* trace) {
  World world(seed, trace);
  const Plan plan(world);
  return plan.mixed ? run_mixed_schedule(world, plan) : run_planned_schedule(world, plan);
}

}  // namespace drainq::simulation
