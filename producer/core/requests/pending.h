#pragma once

#include <any>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "producer/core/messages.h"
#include "producer/core/requests/request_kinds.h"

namespace drainq::producer {

// A client's request, from its arrival until its answer is sent.
struct Pending {
  Route route;
  Sender sender;
  std::unique_ptr<Arena> arena = std::make_unique<Arena>();
  wire::Request* request = Arena::CreateMessage<wire::Request>(arena.get());
  std::size_t bytes = 0;
  Intent intent;
  std::chrono::milliseconds hold_until{};
  std::chrono::milliseconds wake_at{};  // While it is held.
  Watch watch;
  std::any memory;  // See Call::kept.
  bool tried_reserve = false;
  std::string audit_line;  // Logged once it is committed.
};

// In the order of arrival. A request moves between these as a node, and so keeps its place.
using PendingRequests = std::map<std::uint64_t, Pending>;

}  // namespace drainq::producer
