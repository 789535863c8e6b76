#pragma once

#include <any>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "producer/core/jobs/news.h"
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

// The requests that are being held. They cost nothing until what they wait for happens.
class Waiters {
 public:
  void hold(PendingRequests::node_type request);

  // These move requests to `woken`.
  void wake(const News& news, PendingRequests& woken);
  void wake_due(std::chrono::milliseconds now, PendingRequests& woken);
  void wake_route(const Route& route, PendingRequests& woken);

  [[nodiscard]] std::size_t size() const { return held_.size(); }
  [[nodiscard]] std::chrono::milliseconds next_due() const {
    return by_time_.empty() ? std::chrono::milliseconds::max() : by_time_.begin()->first;
  }

 private:
  template <class What>
  using Index = std::set<std::pair<What, std::uint64_t>>;

  template <class What>
  void wake_all(const Index<What>& index, const What& what, PendingRequests& woken);
  void wake_one(std::uint64_t number, PendingRequests& woken);

  PendingRequests held_;
  Index<JobId> by_finished_;
  Index<BatchNumber> by_changed_;
  Index<BatchNumber> by_retried_;
  Index<std::chrono::milliseconds> by_time_;
  Index<Route> by_route_;
};

}  // namespace drainq::producer
