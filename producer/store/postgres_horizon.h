#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "producer/store/postgres_connection.h"

namespace drainq::producer {

// Watches the oldest transaction on the server. Nothing that was erased or replaced since it began
// can be vacuumed, so each write of a key goes through all of that key's versions since then.
class PostgresHorizon {
 public:
  // Whatever holds the horizon for longer than `warn_after` is named.
  explicit PostgresHorizon(std::chrono::milliseconds warn_after) : warn_after_(warn_after) {}

  // Asks the server, unless it did within the last second. If the server will not say, nothing
  // counts as held.
  void look(PostgresConnection& connection);

  [[nodiscard]] bool held() const { return held_for_.count() > 0; }
  [[nodiscard]] std::string warning() const;

 private:
  using Clock = std::chrono::steady_clock;

  std::chrono::milliseconds warn_after_;
  Clock::time_point next_look_;
  Clock::time_point first_seen_;
  Clock::duration held_for_{};
  std::int64_t transaction_ = 0;
  std::string holder_;
};

}  // namespace drainq::producer
