#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <string>

#include "drainq/client.pb.h"

namespace drainq::producer {

class Histogram {
 public:
  void observe(double seconds) {
    ++counts_[std::ranges::lower_bound(bounds, seconds) - bounds.begin()];
    sum_ += seconds;
    ++count_;
  }

  void observe_ms(double milliseconds) { observe(std::max(milliseconds, 0.0) / 1000); }

  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] double mean() const { return empty() ? 0 : sum_ / static_cast<double>(count_); }

  void describe(wire::Histogram& out) const {
    out.mutable_bounds()->Add(bounds.begin(), bounds.end());
    out.mutable_counts()->Add(counts_.begin(), counts_.end());
    out.set_sum(sum_);
  }

 private:
  static constexpr std::array bounds{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,  0.1,   0.25,
                                     0.5,    1.0,   2.5,    10.0,  30.0, 120.0, 600.0, 3600.0};

  std::array<std::uint64_t, bounds.size() + 1> counts_{};
  std::uint64_t count_ = 0;
  double sum_ = 0;
};

// How some runs ended.
struct Tally {
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;

  void add(bool failure) { ++(failure ? failed : succeeded); }
  Tally operator+(const Tally& more) const {
    return {succeeded + more.succeeded, failed + more.failed};
  }
  [[nodiscard]] std::uint64_t total() const { return succeeded + failed; }

  // A moving share of failures, after these runs. Each leaves `kept` of what was before.
  [[nodiscard]] double blend_into(double share, double kept) const {
    if (total() == 0) return share;
    const auto runs = static_cast<double>(total());
    const double past = std::pow(kept, runs);
    return (past * share) + ((1 - past) * static_cast<double>(failed) / runs);
  }
};

// The attempts that ended in this half minute and the one before.
class RecentAttempts {
 public:
  void observe(std::int64_t now, bool failed) {
    if (const std::int64_t period = now / period_ms; period != period_) {
      before_ = period == period_ + 1 ? latest_ : Tally{};
      latest_ = {};
      period_ = period;
    }
    latest_.add(failed);
  }

  [[nodiscard]] Tally at(std::int64_t now) const {
    const std::int64_t age = (now / period_ms) - period_;
    if (age > 0) return age == 1 ? latest_ : Tally{};
    return before_ + latest_;
  }

 private:
  static constexpr std::int64_t period_ms = 30'000;

  std::int64_t period_ = 0;
  Tally before_;
  Tally latest_;
};

struct QueueMetrics {
  std::uint64_t submitted = 0;
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  std::uint64_t cancelled = 0;
  std::uint64_t retries = 0;
  std::uint64_t crashes = 0;
  std::uint64_t hand_backs = 0;
  Histogram wait;
  Histogram run;
  RecentAttempts recent;
  std::string last_error;
  std::int64_t last_error_at = 0;
  std::uint64_t last_error_job = 0;
};

// Totals since the process started. They outlive a reload of the store, so what was counted in a
// turn whose commit failed is counted again when it is repeated.
struct Metrics {
  std::map<std::string, QueueMetrics> queues;
  Histogram commit;
  std::uint64_t commit_failures = 0;
  // From 0, so that the first shows as an increase.
  std::map<std::string, std::uint64_t> verdicts{
      {"quarantined", 0}, {"restored", 0},       {"trial", 0},         {"proven", 0},
      {"rejected", 0},    {"breaker_opened", 0}, {"breaker_closed", 0}};
};

}  // namespace drainq::producer
