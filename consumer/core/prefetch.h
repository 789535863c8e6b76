#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

#include "common/limits.h"
#include "consumer/core/job.h"

namespace drainq::consumer {

// Estimates how many jobs beyond its free slots a consumer will start within a few round trips.
class Prefetch {
 public:
  static constexpr std::size_t max_jobs = 16'384;
  static constexpr std::size_t max_bytes = 8 * limits::mib;

  void job_took(Time duration) {
    ++finished_;
    recent_jobs_ += 1;
    recent_time_ += duration;
    while (recent_time_ > memory) {
      recent_jobs_ /= 2;
      recent_time_ /= 2;
    }
  }

  void round_trip_took(Time duration) { round_trip_ += (duration - round_trip_) / 4; }

  // A prefetched job waited too long, so the past says nothing about the present.
  void forget() {
    finished_ = 0;
    recent_jobs_ = 0;
    recent_time_ = {};
  }

  // Whether a job takes less time than waking a thread does.
  [[nodiscard]] bool jobs_are_tiny() const { return mean_is_below(std::chrono::microseconds{20}); }

  [[nodiscard]] std::size_t jobs(std::size_t slots) const {
    // Slots tend to finish together, so a prefetched job may have to sit out a whole job.
    if (!mean_is_below(limits::prefetch_age - max_horizon - min_horizon)) return 0;
    const Time horizon = std::clamp(4 * round_trip_, min_horizon, max_horizon);
    const double lanes = static_cast<double>(jobs_are_tiny() ? 1 : slots);
    const double expected = lanes * recent_jobs_ * static_cast<double>(horizon.count()) /
                            static_cast<double>(recent_time_.count() + 1);
    // Never more than have been seen: one quick job proves little.
    return static_cast<std::size_t>(
        std::min(expected, static_cast<double>(std::min(finished_, max_jobs))));
  }

 private:
  static constexpr Time memory = std::chrono::milliseconds{200};
  static constexpr Time min_horizon = std::chrono::milliseconds{20};
  static constexpr Time max_horizon = std::chrono::milliseconds{40};
  static_assert(max_jobs + limits::slots < limits::held_jobs);

  [[nodiscard]] bool mean_is_below(Time bound) const {
    return static_cast<double>(recent_time_.count()) <
           recent_jobs_ * static_cast<double>(bound.count());
  }

  std::size_t finished_ = 0;
  double recent_jobs_ = 0;
  Time recent_time_{};
  Time round_trip_{};
};

}  // namespace drainq::consumer
