#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>

namespace drainq::producer::http {

// Something scarce that requests share.
class Quota {
 public:
  // Gives its amount back when it is destroyed. Null if none was granted.
  using Share = std::unique_ptr<Quota, std::function<void(Quota*)>>;

  explicit Quota(std::size_t total, std::size_t max_waiting = 0)
      : total_(total), free_(total), max_waiting_(max_waiting) {}

  Share take(std::size_t amount, std::chrono::milliseconds patience = {},
             const std::stop_token& stop = {}) {
    std::unique_lock lock{mutex_};
    const auto fits = [&] { return free_ >= amount; };
    if (!fits() && waiting_ < max_waiting_) {
      ++waiting_;
      returned_.wait_for(lock, stop, patience, fits);
      --waiting_;
    }
    if (!fits()) return nullptr;
    free_ -= amount;
    return {this, [amount](Quota* quota) { quota->give_back(amount); }};
  }

  void await_all_returned(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock{mutex_};
    returned_.wait_until(lock, deadline, [&] { return free_ == total_; });
  }

 private:
  void give_back(std::size_t amount) {
    const std::lock_guard lock{mutex_};
    free_ += amount;
    returned_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable_any returned_;
  std::size_t total_;
  std::size_t free_;
  std::size_t max_waiting_;
  std::size_t waiting_ = 0;
};

}  // namespace drainq::producer::http
