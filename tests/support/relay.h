#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "common/net/address.h"
#include "common/os/descriptor.h"
#include "tests/support/ports.h"

namespace drainq::test {

// A network that misbehaves on demand: it forwards three ports of its own to a producer's three.
// For a server with one port, such as PostgreSQL, use the first. With nothing at the target it
// accepts and hangs up, as proxies do. Leaving out a channel means all three.
class Relay {
 public:
  explicit Relay(Address target);
  ~Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  [[nodiscard]] Address address() const { return ports_.address(); }

  // Passes nothing on, not even the end of a connection, until resume().
  void stall(std::optional<Channel> channel = {});
  void resume();

  // Resets the present connections at both ends, and loses what was on its way.
  void reset(std::optional<Channel> channel = {});

  // For each connection and direction. 0 lifts the limit.
  void throttle(std::size_t bytes_per_second);

  // For new connections.
  void retarget(Address target);

  // Totals so far: connections that reached the target, and bytes passed on either way.
  [[nodiscard]] std::size_t connections(Channel channel) const;
  [[nodiscard]] std::size_t bytes(Channel channel) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Lane {
    Channel channel = Channel::clients;
    Descriptor listener;
    bool stalled = false;
    std::size_t connections = 0;
    std::size_t bytes = 0;
  };
  struct End {
    Descriptor socket;
    std::string unsent;  // Read from this end, for the other.
    Clock::time_point next_read;
  };
  struct Connection {
    Lane* lane;
    std::array<End, 2> ends;
  };

  void serve(const std::stop_token& stop);
  void accept(Lane& lane);
  bool forward(Lane& lane, End& from, const End& to) const;

  Ports ports_;
  Wakeup changed_;
  mutable std::mutex mutex_;
  Address target_;
  std::size_t rate_ = 0;
  std::array<Lane, 3> lanes_;
  std::list<Connection> connections_;
  std::jthread thread_;
};

}  // namespace drainq::test
