#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/ids.h"
#include "drainq/consumer.pb.h"

namespace drainq::consumer {

// A reading of a clock that never steps, or the span between two readings.
using Time = std::chrono::nanoseconds;
inline constexpr Time never = Time::max();

enum class StopCause : std::uint8_t { none, producer, timeout, drain };

struct Job {
  JobId id = 0;
  LeaseToken lease{};
  std::size_t queue = 0;  // Its place among the consumer's queues.
  std::size_t handler = 0;
  std::uint32_t attempt = 0;
  std::chrono::milliseconds timeout{};  // 0 for none.
  std::string payload;
  std::optional<std::string> checkpoint;
  std::shared_ptr<const wire::Lease> labels;  // Not null. It has no payloads and no checkpoint.
  std::string results_file;

  // What it counts against the credit.
  [[nodiscard]] std::size_t bytes() const {
    return payload.size() + (checkpoint ? checkpoint->size() : 0);
  }
};

}  // namespace drainq::consumer
