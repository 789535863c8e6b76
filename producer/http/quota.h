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

  explicit Quota(std::size_t total) : total_(total), free_(total) {}

  Share take(std::size_t amount, std::chrono::milliseconds patience = {},
             const std::stop_token& stop = {}) {
    std::unique_lock lock{mutex_};
    const auto fits = [&] { return free_ >= amount; };
    if (!fits() && !returned_.wait_for(lock, stop, patience, fits)) return nullptr;
    free_ -= amount;
    return {this, [amount](Quota* quota) { quota->give_back(amount); }};
  }

  void await_all_returned(std::chrono::milliseconds patience) {
    std::unique_lock lock{mutex_};
    returned_.wait_for(lock, patience, [&] { return free_ == total_; });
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
};

}  // namespace drainq::producer::http
