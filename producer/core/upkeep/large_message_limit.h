#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "common/limits.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/messages.h"

namespace drainq::producer {

// A disk may have room for everything but one large job or result. Trying that again at once would
// fail every commit, and each failure is a restart. So when it happens twice running, large things
// are kept out for a while, long enough for a dead consumer to be noticed.
class LargeMessageLimit {
 public:
  using Time = std::chrono::milliseconds;

  void commit_failed(std::span<const Incoming> arrived, const wire::Refusal& failure, Time now,
                     Time consumer_timeout) {
    std::size_t largest = 0;
    for (const Incoming& message : arrived) largest = std::max(largest, message.bytes.size());
    if (largest < 2 * limits::message_fill_bytes) return;
    const Time pause = consumer_timeout + std::chrono::seconds{2};
    if (now < std::exchange(watch_until_, now + (2 * pause))) {
      most_bytes_ = largest / 2;
      until_ = now + pause;
      cause_ = failure.message();
    }
  }

  [[nodiscard]] std::size_t most_bytes(Time now) const {
    return now < until_ ? most_bytes_ : SIZE_MAX;
  }

  // Throws Refused for a request that is too large for now.
  void check(const Incoming& request, Time now) const {
    if (request.bytes.size() > most_bytes(now)) throw Refused{wire::Refusal::STORE_FAILED, cause_};
  }

  bool just_ended(Time now) { return now >= until_ && std::exchange(most_bytes_, 0) != 0; }

 private:
  Time watch_until_{};
  Time until_{};
  std::size_t most_bytes_ = 0;
  std::string cause_;
};

}  // namespace drainq::producer
