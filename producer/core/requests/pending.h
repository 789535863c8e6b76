#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "drainq/client.pb.h"
#include "producer/core/jobs/chunk.h"
#include "producer/core/messages.h"

namespace drainq::producer {

struct FailureCount;

inline constexpr std::chrono::milliseconds await_interval{50};  // For what makes no news.

// What a held request waits for: any of these that is not 0.
struct Watch {
  JobId finished = 0;
  BatchNumber changed = 0;
  BatchNumber retried = 0;
  std::chrono::milliseconds again{};  // This long, for what makes no news.
};

// A client's request, from its arrival until its answer is sent.
struct Pending {
  Route route;
  Sender sender;
  std::unique_ptr<Arena> arena = std::make_unique<Arena>();
  wire::Request* request = Arena::CreateMessage<wire::Request>(arena.get());
  std::size_t bytes = 0;
  std::chrono::milliseconds hold_until{};
  std::chrono::milliseconds wake_at{};  // While it is held.
  Watch watch;
  // Its batch's retries when it was first held, if few: a client is told of those at once.
  std::optional<std::uint64_t> retries_told;
  std::shared_ptr<FailureCount> failure_count;
  std::string schedule_cursor;  // Of a Delete.
  bool tried_reserve = false;
  std::string deed;  // For the log, once it is committed.
};

// In the order of arrival. A request moves between these as a node, and so keeps its place.
using PendingRequests = std::map<std::uint64_t, Pending>;

// Whether it is a way off a full disk, and so may use the store's reserve.
inline bool makes_room(const wire::Request& request) {
  return request.has_deletion() || request.select().action() == wire::Select::CANCEL;
}

inline bool changes_something(const wire::Request& request) {
  return request.has_submit() || request.has_configure() || request.has_set_schedules() ||
         request.schedules().action() >= wire::Schedules::RUN ||
         (request.has_drain() && request.drain().action() != wire::Drain::AWAIT) ||
         (request.has_deletion() && request.deletion().action() == wire::Delete::BEGIN) ||
         request.releases().overrule() != wire::VERDICT_UNSPECIFIED ||
         (request.select().action() != wire::Select::LIST && !request.select().dry_run());
}

}  // namespace drainq::producer
