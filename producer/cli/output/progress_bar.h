#pragma once

#include <drainq/client.pb.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>

namespace drainq::cli {

// "[======    ] 120/400 done, 2 failed, 35/s, 8s left"
class ProgressBar {
 public:
  using Clock = std::chrono::steady_clock;

  // At most `width` characters. `total` is empty while the input is still open.
  std::string line(const wire::Counts& counts, std::optional<std::uint64_t> total,
                   Clock::time_point now, std::size_t width);

 private:
  struct Sample {
    Clock::time_point time;
    std::uint64_t done = 0;
  };

  double rate(Sample latest);

  std::deque<Sample> samples_;
};

}  // namespace drainq::cli
