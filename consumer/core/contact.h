#pragma once

#include <cstddef>

#include "common/net/address.h"
#include "consumer/core/job.h"

namespace drainq::consumer {

// Links to replace with new ones.
struct Rebuild {
  bool jobs = false;
  bool results = false;
  std::size_t address = 0;  // Which of the producers' addresses both links go to.
};

// Watches the two links, and decides when to rebuild one and when to try the next producer.
class Contact {
 public:
  Contact(std::size_t addresses, Time now);

  void connected(Channel channel, Time now);
  void disconnected(Channel channel);

  void heard_jobs(Time now, std::size_t coming_bytes);
  void received_push();
  void heard_results(Time now);
  void refused();

  // Time in which the consumer was not listening is nobody's silence.
  void overslept(Time duration, Time now);

  // `owed_bytes` is the size of the oldest message that is not acknowledged, or 0.
  Rebuild judge(Time now, Time silence, std::size_t owed_bytes);

  // When judge() should be called again, at the latest.
  [[nodiscard]] Time deadline() const { return deadline_; }

  [[nodiscard]] std::size_t address() const { return address_; }
  [[nodiscard]] bool is_up(Channel channel) const {
    return channel == Channel::jobs ? jobs_.up : results_.up;
  }

 private:
  struct Watch {
    bool up = false;
    Time quiet_since{};
    std::size_t awaited_bytes = 0;
    unsigned rebuilds = 0;  // That did not get a large message through.

    [[nodiscard]] Time deadline(Time silence) const;
    void restart(Time now);
  };

  [[nodiscard]] bool is_short_visit() const;
  [[nodiscard]] Time jobs_deadline(Time silence) const;

  std::size_t addresses_;
  std::size_t address_ = 0;
  std::size_t silent_address_ = 0;  // The last one that went silent while it was connected.
  unsigned short_visits_ = 0;       // Left for that one.
  Watch jobs_;
  Watch results_;
  bool move_on_ = false;
  bool was_reset_ = false;
  Time moved_at_;
  Time deadline_ = never;
};

}  // namespace drainq::consumer
