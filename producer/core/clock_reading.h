#pragma once

#include <chrono>
#include <cstdint>

namespace drainq::producer {

struct ClockReading {
  std::chrono::milliseconds uptime{};  // On a clock that never steps.
  std::int64_t unix_ms = 0;            // On the wall clock, which may.
};

}  // namespace drainq::producer
