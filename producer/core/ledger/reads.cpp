#include "producer/core/ledger/reads.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <utility>

#include "producer/core/sizes.h"

namespace drainq::producer {
namespace {

constexpr std::size_t local_read_cost = limits::kib;
constexpr std::size_t round_trip_cost = 512 * limits::kib;
constexpr std::size_t wave_scan_cost = 256;
constexpr std::size_t node_bytes = 160;

// The scan together with what is likely to be asked for next.
Scan widened(Scan scan, std::int64_t read_to) {
  constexpr std::int64_t ahead_rows = 256;
  constexpr std::size_t ahead_bytes = 512 * limits::kib;
  if (std::cmp_greater_equal(scan.max_rows, ahead_rows) && scan.to != scan.from &&
      tables[index_of(scan.table)].named) {
    return scan;
  }
  if (!tables[index_of(scan.table)].named && scan.from.number != lowest_number &&
      std::cmp_less_equal(std::abs((scan.from.number / 2) - (read_to / 2)), 2 * most_chunk_jobs)) {
    if (scan.from.number < 0) {
      scan.from.number -= ahead_rows - 1;  // Such a table has its newest rows first.
    } else {
      scan.to.reset();
    }
  }
  if (std::cmp_less(scan.max_rows, ahead_rows)) {
    scan.max_rows = ahead_rows;
    if (!scan.keys_only) scan.max_bytes = ahead_bytes;
  }
  return scan;
}

bool reaches(const std::optional<Key>& end, const Key& key) {
  return !end || *end >= key || (end->name == key.name && end->number + 1 == key.number);
}

}  // namespace

const std::optional<Key>* Reads::Known::end_of_range(const Key& key) const {
  auto range = ranges.upper_bound(key);
  if (range == ranges.begin()) return nullptr;
  const std::optional<Key>& end = (--range)->second;
  return !end || key <= *end ? &end : nullptr;
}

std::optional<std::vector<Row>> Reads::Known::recall(const Scan& scan) const {
  const std::optional<Key>* end = end_of_range(scan.from);
  if (end == nullptr) return std::nullopt;
  const bool covered = !*end || (scan.to && *scan.to <= **end);
  const std::optional<Key>& last = covered ? scan.to : *end;

  std::vector<Row> found;
  std::size_t size = 0;
  for (auto each = rows.lower_bound(scan.from); each != rows.end(); ++each) {
    const Row& row = each->second;
    if (last && row.key > *last) break;
    if (!scan.keys_only && row.value.size() != row.size) return std::nullopt;
    found.push_back({row.key, scan.keys_only ? std::string{} : row.value, row.size});
    size += row.size;
    if (found.size() >= scan.max_rows || size >= scan.max_bytes) return found;
  }
  return covered ? std::optional{std::move(found)} : std::nullopt;
}

void Reads::Known::learn(const Scan& scan, std::vector<Row> found) {
  std::size_t size = 0;
  for (const Row& row : found) size += row.size;
  const bool cut = !found.empty() && (found.size() >= scan.max_rows || size >= scan.max_bytes);
  Key from = scan.from;
  std::optional<Key> to = cut ? found.back().key : scan.to;

  for (Row& row : found) {
    bytes += node_bytes + row.value.size();
    const auto [entry, added] = rows.try_emplace(row.key);
    if (added || !scan.keys_only) entry->second = std::move(row);
  }

  auto next = ranges.upper_bound(from);
  if (next != ranges.begin() && reaches(std::prev(next)->second, from)) from = (--next)->first;
  for (; next != ranges.end() && reaches(to, next->first); next = ranges.erase(next)) {
    if (to && (!next->second || *next->second > *to)) to = next->second;
  }
  bytes += node_bytes;
  ranges.emplace_hint(next, std::move(from), std::move(to));
}

void Reads::fetch(Known& known, const Scan& scan) {
  work_ += round_trip_cost;
  auto rows = store_.scan(scan);
  known.read_to = rows.empty() || scan.from.number < 0 ? scan.from.number : rows.back().key.number;
  known.learn(scan, std::move(rows));
}

std::vector<Row> Reads::scan(const Scan& scan) {
  if (scan.to && scan.from > *scan.to) return {};
  if (!remote_) {
    work_ += local_read_cost;
    return store_.scan(scan);
  }
  Known& known = known_[index_of(scan.table)];
  auto rows = known.recall(scan);
  if (!rows) {
    fetch(known, widened(scan, known.read_to));
    rows = known.recall(scan);
  }
  if (!rows) {
    fetch(known, scan);
    rows = known.recall(scan);
  }
  return std::move(rows).value();
}

void Reads::read_ahead(std::vector<Scan> scans) {
  if (!remote_) return;
  const auto place = [](const Scan& scan) { return std::tie(scan.table, scan.from, scan.to); };
  std::ranges::sort(scans, {}, place);
  scans.erase(std::ranges::unique(scans, {}, place).begin(), scans.end());
  std::erase_if(scans, [&](const Scan& scan) {
    return known_[index_of(scan.table)].recall(scan).has_value();
  });
  if (scans.empty()) return;

  work_ += round_trip_cost + (scans.size() * wave_scan_cost);
  auto answers = store_.scan_many(scans, wave_bytes);
  for (std::size_t i = 0; i < scans.size(); ++i) {
    if (answers[i]) known_[index_of(scans[i].table)].learn(scans[i], std::move(*answers[i]));
  }
}

void Reads::committed(const Changes& changes) {
  if (!remote_) return;
  for (std::size_t table = 0; table < tables.size(); ++table) {
    Known& known = known_[table];
    for (const auto& [key, value] : changes[table]) {
      if (!value) {
        known.rows.erase(key);
      } else if (known.end_of_range(key) != nullptr) {
        known.bytes += node_bytes + value->size();
        known.rows[key] = {key, *value, value->size()};
      }
    }
  }
}

void Reads::trim() {
  for (Known& known : known_) {
    if (known.bytes > table_bytes_) known = {.read_to = known.read_to};
  }
}

}  // namespace drainq::producer
