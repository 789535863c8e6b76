#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/ids.h"

namespace drainq::consumer {

// A reading of a clock that never steps, or the span between two readings.
using Time = std::chrono::nanoseconds;
inline constexpr Time never = Time::max();

// What a run of like jobs shares.
struct Labels {
  std::string batch;
  std::string group;
  std::uint32_t max_attempts = 0;
  std::string tenant;
  std::string traceparent;
  std::int64_t scheduled_at = 0;
  bool with_results = false;
  std::map<std::string, std::string> headers;
  std::int64_t submitted_at = 0;

  bool operator==(const Labels&) const = default;
};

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
  std::shared_ptr<const Labels> labels;  // Not null.
  std::string results_file;

  // What it counts against the credit.
  [[nodiscard]] std::size_t bytes() const {
    return payload.size() + (checkpoint ? checkpoint->size() : 0);
  }
};

}  // namespace drainq::consumer
