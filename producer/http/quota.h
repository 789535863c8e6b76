#pragma once

#include <coroutine>
#include <cstddef>
#include <list>
#include <memory>

#include "producer/http/limits.h"
#include "producer/http/task.h"

namespace drainq::producer::http {

// Something scarce that requests share.
class Quota {
  struct GiveBack {
    std::size_t amount;
    void operator()(Quota* quota) const { quota->free_ += amount; }
  };

 public:
  // Gives its amount back when it is destroyed. Null if none was granted.
  using Share = std::unique_ptr<Quota, GiveBack>;

  explicit Quota(std::size_t total, std::size_t most_waiting = max_memory_waits)
      : total_(total), free_(total), most_waiting_(most_waiting) {}

  [[nodiscard]] std::size_t total() const { return total_; }

  Share take(std::size_t amount) {
    if (free_ < amount) return nullptr;
    free_ -= amount;
    return {this, GiveBack{amount}};
  }

  // Waits for `memory_timeout` at most, and not at all if `most_waiting` others do.
  Task<Share> await(std::size_t amount) {
    if (free_ < amount && waiting_.size() < most_waiting_) {
      co_await Suspend{[&](std::coroutine_handle<> caller) {
        waiting_.push_back({amount, Clock::now() + memory_timeout, caller});
      }};
    }
    co_return take(amount);
  }

  // Resumes those whose amount is free, or whose timeout has ended by `now`. It is called often,
  // so it looks past only so many of the others.
  void wake(Clock::time_point now) {
    std::size_t passed = 0;
    for (auto next = waiting_.begin(); next != waiting_.end() && passed < max_memory_waits;) {
      if (free_ < next->amount && now < next->deadline) {
        ++next;
        ++passed;
        continue;
      }
      const std::coroutine_handle<> caller = next->caller;
      next = waiting_.erase(next);
      caller.resume();
    }
  }

 private:
  struct Waiter {
    std::size_t amount;
    Clock::time_point deadline;
    std::coroutine_handle<> caller;
  };

  std::size_t total_;
  std::size_t free_;
  std::size_t most_waiting_;
  std::list<Waiter> waiting_;
};

}  // namespace drainq::producer::http
