#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace drainq::consumer {

// Makes one health of that of a consumer's pools, and tells it on the first pool's thread.
class HealthSummary {
 public:
  // Either function may be empty.
  HealthSummary(std::size_t pools, std::function<void(bool)> on_health,
                std::function<void(std::string_view)> on_trouble)
      : on_health_(std::move(on_health)), on_trouble_(std::move(on_trouble)), pools_(pools) {}

  void update(std::size_t pool, bool healthy, std::string_view trouble);

 private:
  struct Health {
    bool healthy = false;
    std::string trouble;
  };

  std::function<void(bool)> on_health_;
  std::function<void(std::string_view)> on_trouble_;
  std::string told_trouble_;
  std::mutex mutex_;
  std::vector<Health> pools_;
};

}  // namespace drainq::consumer
