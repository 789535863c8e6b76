#pragma once

#include <cmath>
#include <cstdint>

namespace drainq::producer {

// How some runs ended.
struct Tally {
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;

  void add(bool failure) { ++(failure ? failed : succeeded); }
  [[nodiscard]] std::uint64_t total() const { return succeeded + failed; }

  // A moving share of failures, after these runs. Each leaves `kept` of what was before.
  [[nodiscard]] double blend_into(double share, double kept) const {
    if (total() == 0) return share;
    const auto runs = static_cast<double>(total());
    const double past = std::pow(kept, runs);
    return (past * share) + ((1 - past) * static_cast<double>(failed) / runs);
  }
};

}  // namespace drainq::producer
