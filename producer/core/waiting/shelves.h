#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/meta.h"

namespace drainq::producer {

// For each tenant of a queue, the levels at which its lanes are shelved, in order. Jobs and
// suspects have a shelf each. See Shares.
class Shelves {
 public:
  Shelves(Ledger& ledger, Meta& meta) : ledger_(ledger), meta_(meta) {}

  void add(const std::string& level, const std::string& tenant) {
    meta_.require(Feature::shelves);
    ledger_.put_bytes(Table::rings, key_of(level, tenant), {});
  }

  // If it is there.
  void remove(const std::string& level, const std::string& tenant) {
    if (meta_.uses(Feature::shelves)) ledger_.erase(Table::rings, key_of(level, tenant));
  }

  // The first few on the shelf that `level` would be on, from that level on.
  std::vector<std::string> from(const std::string& level, const std::string& tenant,
                                std::size_t most) {
    std::vector<std::string> levels;
    if (!meta_.uses(Feature::shelves)) return levels;
    const Key first = key_of(level, tenant);
    // Reading on past this shelf tells of the many tenants that have none, in the same round trip.
    const Key last =
        ledger_.remote() ? Key{{kind + 1}, lowest_number} : Key{first.name, highest_number};
    for (const Row& row : ledger_.scan({Table::rings, first, last, most})) {
      if (row.key.name != first.name) break;
      levels.push_back(level.substr(0, priority_at(level)) + sortable(row.key.number));
    }
    return levels;
  }

 private:
  static constexpr char kind = 's';  // Levels, the other names of the table, start with 'r'.

  // A level is its queue, whether it has suspects, and then its priority.
  static std::size_t priority_at(const std::string& level) {
    return level.size() - sizeof(std::int64_t);
  }

  static Key key_of(const std::string& level, const std::string& tenant) {
    const std::size_t at = priority_at(level);
    return {kind + level.substr(0, at) + sortable(std::ssize(tenant)) + tenant,
            from_sortable(level.substr(at))};
  }

  Ledger& ledger_;
  Meta& meta_;
};

}  // namespace drainq::producer
