#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>

#include "tests/simulation/world.h"

namespace drainq::simulation {

struct Summary {
  bool gentle = false;
  std::size_t jobs = 0;
  std::size_t runs = 0;
  Time duration{};
};

// Runs the work and the faults that `seed` stands for, heals everything, waits for every job to be
// final, and checks the outcome. Throws Violation.
Summary run_schedule(std::uint64_t seed, std::ostream* trace);

}  // namespace drainq::simulation
