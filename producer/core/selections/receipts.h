#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

// The answers to the latest retries and cancels, so that a step that is sent again is not applied
// again. A client has one step under way, so only its last is kept.
class Receipts {
 public:
  explicit Receipts(Ledger& ledger) : ledger_(ledger) {
    ledger.for_each(Table::receipts, {}, {}, [&](const Row& row) {
      receipts_[row.key.number] = Ledger::read<stored::Receipt>(row);
    });
  }

  // Null if this step is new.
  [[nodiscard]] const wire::Selected* find(const wire::Select& request) const {
    const auto found = latest_of(request);
    // An earlier step is a late copy, whose answer nobody waits for.
    return found != receipts_.end() && found->second.cursor() >= request.cursor()
               ? &found->second.answer()
               : nullptr;
  }

  void add(const wire::Select& request, const wire::Selected& answer) {
    if (request.once() == 0) return;
    constexpr std::size_t most = 1024;
    const std::int64_t number = receipts_.empty() ? 1 : receipts_.rbegin()->first + 1;
    auto old = latest_of(request);
    if (old == receipts_.end() && receipts_.size() >= most) old = receipts_.begin();
    if (old != receipts_.end()) {
      ledger_.erase(Table::receipts, numbered(old->first));
      receipts_.erase(old);
    }
    stored::Receipt& receipt = receipts_[number];
    receipt.set_once(once_of(request));
    receipt.set_cursor(request.cursor());
    *receipt.mutable_answer() = answer;
    ledger_.put(Table::receipts, numbered(number), receipt);
  }

 private:
  using ByNumber = std::map<std::int64_t, stored::Receipt>;

  // One command may name many jobs, each in a Select of its own.
  [[nodiscard]] ByNumber::const_iterator latest_of(const wire::Select& request) const {
    return std::ranges::find(receipts_, once_of(request),
                             [](const auto& entry) { return entry.second.once(); });
  }
  static std::uint64_t once_of(const wire::Select& request) {
    return request.once() == 0 ? 0 : (request.once() + request.job()) | sign_bit;
  }

  Ledger& ledger_;
  ByNumber receipts_;
};

}  // namespace drainq::producer
