#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace drainq::producer {

// When a queue's breaker should open and close, and when and where it probes. Whether it is open is
// in the queue's record.
class Breaker {
 public:
  static constexpr std::uint64_t probes_to_close = 3;

  // A failed retry is most likely a bad job, and so is no reason to open.
  void note(bool failed, bool first_attempt, std::int64_t now) {
    constexpr double kept = 7.0 / 8;
    if (!failed) {
      failing_ *= kept;
      streak_ = 0;
      ++passed_;
      probing_ = false;
      next_probe_ = now;
      return;
    }
    passed_ = 0;
    if (first_attempt) {
      failing_ = (failing_ * kept) + (1 - kept);
      ++streak_;
    }
    if (!std::exchange(probing_, false)) return;
    ++failed_probes_;
    pause_ms_ = std::min(2 * pause_ms_, longest_pause_ms);
    next_probe_ = now + pause_ms_;
  }

  void note_probe(std::int64_t now) {
    probing_ = true;
    next_probe_ = now + longest_pause_ms;
  }

  // After 18 failures in a row, or more if a few successes come between.
  [[nodiscard]] bool should_open() const { return failing_ >= 0.9 && streak_ > 0; }
  [[nodiscard]] bool should_close() const { return passed_ >= probes_to_close; }

  void open(std::int64_t now) {
    pause_ms_ = first_pause_ms;
    next_probe_ = now + pause_ms_;
    failed_probes_ = 0;
  }

  [[nodiscard]] std::uint64_t streak() const { return streak_; }
  [[nodiscard]] double failing() const { return failing_; }
  [[nodiscard]] std::uint64_t failed_probes() const { return failed_probes_; }
  [[nodiscard]] std::int64_t next_probe() const { return next_probe_; }

  // Where among so many waiting jobs the next probe is to come from. Steps of the golden ratio
  // spread the probes evenly, and after a success the place stays.
  [[nodiscard]] std::size_t aim(std::size_t jobs) const {
    const double place = std::fmod(0.618034 * static_cast<double>(failed_probes_ + 1), 1.0);
    return static_cast<std::size_t>(place * static_cast<double>(jobs));
  }

 private:
  static constexpr std::int64_t first_pause_ms = 100;
  static constexpr std::int64_t longest_pause_ms = 5000;

  double failing_ = 0;
  std::uint64_t streak_ = 0;
  std::uint64_t passed_ = 0;
  bool probing_ = false;
  std::uint64_t failed_probes_ = 0;
  std::int64_t pause_ms_ = first_pause_ms;
  std::int64_t next_probe_ = 0;
};

}  // namespace drainq::producer
