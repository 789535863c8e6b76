#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace drainq::test {

// How long any wait lasts before it fails. It only has to tell "slow" from "never".
inline constexpr std::chrono::seconds patience{90};

// Whether `condition` comes true in time: REQUIRE(eventually([&] { return gate.arrivals() == 3; }))
template <class Condition>
[[nodiscard]] bool eventually(Condition condition, std::chrono::milliseconds limit = patience) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  while (!condition()) {
    const auto waited = Clock::now() - start;
    if (waited > limit) return false;
    std::this_thread::sleep_for(std::clamp<Clock::duration>(
        waited / 4, std::chrono::milliseconds{2}, std::chrono::milliseconds{200}));
  }
  return true;
}

}  // namespace drainq::test
