#pragma once

#include <drainq/client.pb.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "common/text/time_text.h"

namespace drainq::cli {

// The rate is taken over the latest samples, which are at least this far apart and each saw a job
// end: ten seconds of quick jobs, or the last twenty slow ones.
inline constexpr std::chrono::milliseconds sample_interval{500};
inline constexpr std::size_t kept_samples = 20;

inline std::string rate_text(double rate) {
  if (rate >= 10) return fmt::format("{:.0f}/s", rate);
  return rate >= 0.1 ? fmt::format("{:.1f}/s", rate) : fmt::format("{:.1f}/h", rate * 3600);
}

// "[======    ] 120/400 done, 2 failed, 35/s, 8s left"
class ProgressBar {
 public:
  using Clock = std::chrono::steady_clock;

  // At most `width` characters. `total` is empty while the input is still open.
  std::string line(const wire::Counts& counts, std::optional<std::uint64_t> total,
                   Clock::time_point now, std::size_t width) {
    const auto done = counts.succeeded() + counts.failed() + counts.cancelled();
    const auto all = std::max(total.value_or(0), done + counts.waiting() + counts.running());
    auto text =
        fmt::format("{}/{}{} done, {} failed", done, all, total ? "" : "+", counts.failed());
    if (const double speed = rate({now, done}); speed > 0) {
      text += ", " + rate_text(speed);
      const std::chrono::seconds left{std::llround(static_cast<double>(all - done) / speed)};
      if (total && left.count() > 0) text += fmt::format(", {} left", format_duration(left));
    }

    constexpr std::size_t text_room = 60;
    constexpr std::size_t most_cells = 30;
    if (width > text_room && all != 0) {
      const auto cells = std::min(width - text_room, most_cells);
      text = fmt::format("[{:<{}}] {}", std::string(cells * done / all, '='), cells, text);
    }
    return text.substr(0, width);
  }

 private:
  struct Sample {
    Clock::time_point time;
    std::uint64_t done = 0;
  };

  double rate(Sample latest) {
    if (!samples_.empty() && latest.done < samples_.back().done)
      samples_.clear();  // After a retry.
    if (samples_.empty() || (latest.done > samples_.back().done &&
                             latest.time - samples_.back().time >= sample_interval)) {
      samples_.push_back(latest);
      if (samples_.size() > kept_samples) samples_.pop_front();
    }
    const std::chrono::duration<double> span = latest.time - samples_.front().time;
    if (span.count() <= 0) return 0;
    return static_cast<double>(latest.done - samples_.front().done) / span.count();
  }

  std::deque<Sample> samples_;
};

}  // namespace drainq::cli
