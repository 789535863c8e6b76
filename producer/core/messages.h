#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/net/address.h"
#include "producer/core/principal.h"

namespace drainq::producer {

struct ClockReading {
  std::chrono::milliseconds uptime{};  // On a clock that never steps.
  std::int64_t unix_ms = 0;            // On the wall clock, which may.
};

// Names one connection to one socket. A peer that reconnects has a new one.
using Route = std::string;

struct Incoming {
  Channel channel = Channel::clients;
  Route route;
  std::string_view bytes;
  Sender sender;
  std::string_view address;  // Of a consumer, on the jobs socket.
};

struct Outgoing {
  Channel channel = Channel::clients;
  Route route;
  std::string bytes;
};

}  // namespace drainq::producer
