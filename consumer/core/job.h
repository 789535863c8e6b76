#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/ids.h"
#include "common/limits.h"
#include "drainq/consumer.pb.h"

namespace drainq::consumer {

// A reading of a clock that never steps, or the span between two readings.
using Time = std::chrono::nanoseconds;
inline constexpr Time never = Time::max();

enum class StopCause : std::uint8_t { none, producer, timeout, drain, suspension };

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

// How a run ended, with `error` as one short line.
inline wire::Run ended(wire::Run::End end, std::string_view error = {}) {
  wire::Run run;
  run.set_end(end);
  if (error.size() > limits::error_bytes) {
    constexpr std::string_view mark = "...";
    std::size_t kept = limits::error_bytes - mark.size();
    // Not in the middle of a UTF-8 character, or the whole text would count as binary.
    for (int back = 0; back < 3 && (error[kept] & 0xC0) == 0x80; ++back) --kept;
    run.set_error(std::string{error.substr(0, kept)}.append(mark));
  } else if (!error.empty()) {
    run.set_error(std::string{error});
  }
  return run;
}

}  // namespace drainq::consumer
