#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

// The sessions that an operator has taken out of service. A session lasts as long as its process,
// so a drain holds through a producer's restart or a partition, and ends with the consumer's.
class Drains {
 public:
  explicit Drains(Ledger& ledger) : ledger_(ledger) {
    ledger.for_each(Table::drains, {{}, lowest_number}, {}, [&](const Row& row) {
      drained_[SessionId{static_cast<std::uint64_t>(row.key.number)}] =
          Ledger::read<stored::Drained>(row);
    });
  }

  [[nodiscard]] bool has(SessionId session) const { return drained_.contains(session); }
  [[nodiscard]] const std::map<SessionId, stored::Drained>& all() const { return drained_; }

  // A consumer that is killed never says goodbye, so the oldest make room in the end.
  void add(SessionId session, stored::Drained record) {
    if (drained_.size() >= limits::consumers) {
      remove(std::ranges::min_element(drained_, {}, [](const auto& each) {
               return each.second.since();
             })->first);
    }
    ledger_.put(Table::drains, numbered(raw(session)), record);
    drained_[session] = std::move(record);
  }

  void remove(SessionId session) {
    if (drained_.erase(session) != 0) ledger_.erase(Table::drains, numbered(raw(session)));
  }

 private:
  Ledger& ledger_;
  std::map<SessionId, stored::Drained> drained_;
};

}  // namespace drainq::producer
