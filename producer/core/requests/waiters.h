#pragma once

#include <absl/container/btree_set.h>

#include <any>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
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
  void hold(PendingRequests::node_type request) {
    const auto& [number, pending] = *held_.insert(std::move(request)).position;
    if (pending.watch.finished != 0) by_finished_.emplace(pending.watch.finished, number);
    for (const JobId job : pending.watch.or_finished) by_finished_.emplace(job, number);
    further_jobs_ += pending.watch.or_finished.size();
    if (pending.watch.changed != 0) by_changed_.emplace(pending.watch.changed, number);
    if (pending.watch.retried != 0) by_retried_.emplace(pending.watch.retried, number);
    by_time_.emplace(pending.wake_at, number);
    by_route_.emplace(pending.route, number);
  }

  // These move requests to `woken`.
  void wake(const News& news, PendingRequests& woken) {
    for (const JobId job : news.finished) wake_all(by_finished_, job, woken);
    for (const auto& [job, part] : news.logs) wake_all(by_finished_, job, woken);
    for (const BatchNumber batch : news.changed) wake_all(by_changed_, batch, woken);
    for (const BatchNumber batch : news.retried) wake_all(by_retried_, batch, woken);
  }

  void wake_due(std::chrono::milliseconds now, PendingRequests& woken) {
    while (!by_time_.empty() && next_due() <= now) wake_one(by_time_.begin()->second, woken);
  }

  void wake_route(const Route& route, PendingRequests& woken) { wake_all(by_route_, route, woken); }

  [[nodiscard]] bool empty() const { return held_.empty(); }
  [[nodiscard]] bool has_room_for(const Watch& watch) const {
    return held_.size() < limits::held_requests &&
           (watch.or_finished.empty() || further_jobs_ < limits::awaited_jobs);
  }
  [[nodiscard]] std::chrono::milliseconds next_due() const {
    return by_time_.empty() ? std::chrono::milliseconds::max() : by_time_.begin()->first;
  }

 private:
  template <class What>
  using Index = absl::btree_set<std::pair<What, std::uint64_t>>;

  template <class What>
  void wake_all(const Index<What>& index, const What& what, PendingRequests& woken) {
    for (auto entry = index.lower_bound({what, 0}); entry != index.end() && entry->first == what;
         entry = index.lower_bound({what, 0})) {
      wake_one(entry->second, woken);
    }
  }

  void wake_one(std::uint64_t number, PendingRequests& woken) {
    const Pending& pending = woken.insert(held_.extract(number)).position->second;
    by_finished_.erase({pending.watch.finished, number});
    for (const JobId job : pending.watch.or_finished) by_finished_.erase({job, number});
    further_jobs_ -= pending.watch.or_finished.size();
    by_changed_.erase({pending.watch.changed, number});
    by_retried_.erase({pending.watch.retried, number});
    by_time_.erase({pending.wake_at, number});
    by_route_.erase({pending.route, number});
  }

  PendingRequests held_;
  std::size_t further_jobs_ = 0;  // In all their `or_finished`.
  Index<JobId> by_finished_;
  Index<BatchNumber> by_changed_;
  Index<BatchNumber> by_retried_;
  Index<std::chrono::milliseconds> by_time_;
  Index<Route> by_route_;
};

}  // namespace drainq::producer
