#include "producer/core/requests/waiters.h"

namespace drainq::producer {

void Waiters::hold(PendingRequests::node_type request) {
  const auto& [number, pending] = *held_.insert(std::move(request)).position;
  if (pending.watch.finished != 0) by_finished_.emplace(pending.watch.finished, number);
  if (pending.watch.changed != 0) by_changed_.emplace(pending.watch.changed, number);
  if (pending.watch.retried != 0) by_retried_.emplace(pending.watch.retried, number);
  by_time_.emplace(pending.wake_at, number);
  by_route_.emplace(pending.route, number);
}

void Waiters::wake_one(std::uint64_t number, PendingRequests& woken) {
  const Pending& pending = woken.insert(held_.extract(number)).position->second;
  by_finished_.erase({pending.watch.finished, number});
  by_changed_.erase({pending.watch.changed, number});
  by_retried_.erase({pending.watch.retried, number});
  by_time_.erase({pending.wake_at, number});
  by_route_.erase({pending.route, number});
}

template <class What>
void Waiters::wake_all(const Index<What>& index, const What& what, PendingRequests& woken) {
  for (auto entry = index.lower_bound({what, 0}); entry != index.end() && entry->first == what;) {
    wake_one((entry++)->second, woken);
  }
}

void Waiters::wake(const News& news, PendingRequests& woken) {
  for (const JobId job : news.finished) wake_all(by_finished_, job, woken);
  for (const auto& [job, part] : news.logs) wake_all(by_finished_, job, woken);
  for (const BatchNumber batch : news.changed) wake_all(by_changed_, batch, woken);
  for (const BatchNumber batch : news.retried) wake_all(by_retried_, batch, woken);
}

void Waiters::wake_due(std::chrono::milliseconds now, PendingRequests& woken) {
  while (!by_time_.empty() && next_due() <= now) wake_one(by_time_.begin()->second, woken);
}

void Waiters::wake_route(const Route& route, PendingRequests& woken) {
  wake_all(by_route_, route, woken);
}

}  // namespace drainq::producer
