#include "producer/core/waiting/shelves.h"

#include <cstdint>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

constexpr char shelf_kind = 's';  // Levels, the other names of the table, start with 'r'.

// A level is its queue, whether it has suspects, and then its priority.
std::size_t priority_at(const std::string& level) { return level.size() - sizeof(std::int64_t); }

std::string shelf_name(const std::string& level, const std::string& tenant) {
  return shelf_kind + level.substr(0, priority_at(level)) +
         sortable(static_cast<std::int64_t>(tenant.size())) + tenant;
}

Key shelf_key(const std::string& level, const std::string& tenant) {
  return {shelf_name(level, tenant), from_sortable(level.substr(priority_at(level)))};
}

}  // namespace

void Shelves::add(const std::string& level, const std::string& tenant) {
  meta_.require(Feature::shelves);
  ledger_.put_bytes(Table::rings, shelf_key(level, tenant), {});
}

void Shelves::remove(const std::string& level, const std::string& tenant) {
  if (meta_.uses(Feature::shelves)) ledger_.erase(Table::rings, shelf_key(level, tenant));
}

std::vector<std::string> Shelves::from(const std::string& level, const std::string& tenant,
                                       std::size_t most) {
  std::vector<std::string> levels;
  if (!meta_.uses(Feature::shelves)) return levels;
  const Key first = shelf_key(level, tenant);
  // Reading on past this shelf tells of the many tenants that have none, in the same round trip.
  const Key last =
      ledger_.remote() ? Key{{shelf_kind + 1}, lowest_number} : Key{first.name, highest_number};
  for (const Row& row : ledger_.scan({Table::rings, first, last, most})) {
    if (row.key.name != first.name) break;
    levels.push_back(level.substr(0, priority_at(level)) + sortable(row.key.number));
  }
  return levels;
}

}  // namespace drainq::producer
