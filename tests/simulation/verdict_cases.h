#pragma once

#include <cstdint>
#include <ostream>

namespace drainq::simulation {

// Measures quarantines, trials and breakers, and prints the figures of docs/releases.md. The cases
// that have chance in them run with so many seeds. Returns whether all met their bounds.
bool run_verdict_cases(std::uint64_t seeds, std::ostream& out);

}  // namespace drainq::simulation
