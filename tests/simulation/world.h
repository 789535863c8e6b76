#pragma once

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <ostream>
#include <random>
#include <stdexcept>
#include <utility>

namespace drainq::simulation {

using Time = std::chrono::milliseconds;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// A promise was broken.
class Violation : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
void require(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) throw Violation(fmt::format(otherwise, std::forward<Args>(args)...));
}

// The only source of time and chance in a schedule. So that a seed means the same under every
// compiler, the standard distributions are not used, and no two arguments of a call both draw.
class World {
 public:
  World(std::uint64_t seed, std::ostream* trace) : random_(seed), trace_(trace) {}

  std::uint64_t draw() { return random_(); }
  bool chance(unsigned percent) { return draw() % 100 < percent; }

  // Both ends are included.
  template <class Number>
  Number between(Number low, Number high) {
    return low + static_cast<Number>(draw() % (static_cast<std::uint64_t>(high - low) + 1));
  }
  Time between(Time low, Time high) { return Time{between(low.count(), high.count())}; }

  template <class Range>
  auto& pick(Range& range) {
    return *std::next(std::begin(range), between<std::ptrdiff_t>(0, std::ssize(range) - 1));
  }

  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] std::int64_t unix_ms() const { return unix_start + (now_ + wall_offset).count(); }

  // Actions for the same time happen in the order in which they were planned.
  void at(Time when, std::function<void()> action) {
    agenda_.emplace(std::max(when, now_), std::move(action));
  }
  void after(Time delay, std::function<void()> action) { at(now_ + delay, std::move(action)); }

  void step() {
    require(!agenda_.empty(), "stuck: nothing is left to happen");
    const auto next = agenda_.extract(agenda_.begin());
    now_ = next.key();
    next.mapped()();
  }

  [[nodiscard]] bool tracing() const { return trace_ != nullptr; }

  template <class... Args>
  void trace(fmt::format_string<Args...> format, Args&&... args) const {
    if (!tracing()) return;
    *trace_ << fmt::format("{:>6} ", now_.count())
            << fmt::format(format, std::forward<Args>(args)...) << '\n';
  }

  static constexpr std::int64_t unix_start = 1'800'000'000'000;
  Time wall_offset{};

  // When every peer will be back in touch, unless another fault begins. Every fault moves it but
  // the death of a consumer.
  Time calm_from{};

 private:
  std::mt19937_64 random_;
  std::ostream* trace_;
  Time now_{};
  std::multimap<Time, std::function<void()>> agenda_;
};

// Gives a process its turns: one at the earliest time asked for, and none while it is frozen.
class Alarm {
 public:
  Alarm(World& world, std::function<void()> turn) : world_(world), turn_(std::move(turn)) {}

  void ring_in(Time delay) {
    const Time when = std::max(world_.now() + delay, frozen_until_);
    if (when >= due_) return;
    due_ = when;
    world_.at(when, [this] {
      if (world_.now() != due_) return;
      due_ = Time::max();
      if (world_.now() < frozen_until_) {
        ring_in(0ms);
      } else {
        turn_();
      }
    });
  }

  void freeze_until(Time when) { frozen_until_ = std::max(frozen_until_, when); }
  [[nodiscard]] Time frozen_until() const { return frozen_until_; }

 private:
  World& world_;
  std::function<void()> turn_;
  Time due_ = Time::max();
  Time frozen_until_{};
};

}  // namespace drainq::simulation
