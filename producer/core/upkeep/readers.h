#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "producer/core/jobs/chunk.h"
#include "producer/core/messages.h"

namespace drainq::producer {

// Where clients are reading the results of batches. What they have yet to read stays a little
// longer, however short `keep` is. It outlives a reload of the store, so that a purge can be the
// first thing written to a full one.
class Readers {
 public:
  // What a reader's cursor counts.
  enum class Order : std::uint8_t { job_ids, log_positions };

  void note(BatchNumber batch, Order order, std::uint64_t cursor, const Route& route,
            std::int64_t until) {
    until_[{batch, order, cursor, route}] = until;
  }

  void lapse(std::int64_t now) {
    std::erase_if(until_, [&](const auto& entry) { return entry.second <= now; });
  }

  // All who read the batch in that order have come this far.
  [[nodiscard]] std::uint64_t passed(BatchNumber batch, Order order) const {
    const auto slowest = until_.lower_bound({batch, order, 0, {}});
    if (slowest == until_.end()) return UINT64_MAX;
    const auto& [its_batch, its_order, cursor, route] = slowest->first;
    return its_batch == batch && its_order == order ? cursor : UINT64_MAX;
  }

  [[nodiscard]] bool has(BatchNumber batch) const {
    return passed(batch, Order::job_ids) != UINT64_MAX ||
           passed(batch, Order::log_positions) != UINT64_MAX;
  }

  std::int64_t expected_until = 0;  // Those of the last producer get the time to come back.

 private:
  std::map<std::tuple<BatchNumber, Order, std::uint64_t, Route>, std::int64_t> until_;
};

}  // namespace drainq::producer
