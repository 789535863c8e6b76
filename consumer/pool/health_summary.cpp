#include "consumer/pool/health_summary.h"

namespace drainq::consumer {

void HealthSummary::update(std::size_t pool, bool healthy, std::string_view trouble) {
  Health all{.healthy = true};
  {
    const std::scoped_lock lock{mutex_};
    pools_[pool] = {healthy, std::string{trouble}};
    if (pool != 0) return;
    for (const Health& each : pools_) {
      all.healthy = all.healthy && each.healthy;
      if (all.trouble.empty()) all.trouble = each.trouble;
    }
  }
  if (on_trouble_ && std::exchange(told_trouble_, all.trouble) != all.trouble) {
    on_trouble_(all.trouble);
  }
  if (on_health_) on_health_(all.healthy);
}

}  // namespace drainq::consumer
