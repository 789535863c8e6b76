#include "producer/core/ledger.h"

#include <spdlog/fmt/fmt.h>
#include <xxhash.h>

#include <string>
#include <string_view>
#include <utility>

#include "producer/core/keys.h"

namespace drainq::producer {
namespace {

constexpr std::size_t checksum_bytes = 8;
constexpr std::size_t read_cost = 4 * limits::kib;
constexpr std::size_t write_cost = 512;

std::string checksum(const Key& key, std::string_view record) {
  return sortable(static_cast<std::int64_t>(
      XXH3_64bits_withSeed(record.data(), record.size(), static_cast<std::uint64_t>(key.number))));
}

[[noreturn]] void refuse_damage(std::string_view what) {
  throw StoreRefused{fmt::format("the store is damaged: {}. Restore it from a backup", what)};
}

}  // namespace

void Ledger::put(Table table, Key key, const google::protobuf::MessageLite& record) {
  const std::size_t size = record.ByteSizeLong();
  std::string value(size + checksum_bytes, '\0');
  record.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(value.data()));
  checksum(key, {value.data(), size}).copy(&value[size], checksum_bytes);
  changes_[index_of(table)].insert_or_assign(std::move(key), std::move(value));
  changed_ = true;
  work_ += write_cost + size;
}

void Ledger::erase(Table table, Key key) {
  changes_[index_of(table)].insert_or_assign(std::move(key), std::nullopt);
  changed_ = true;
  work_ += write_cost;
}

void Ledger::decode(const Row& row, google::protobuf::MessageLite& record) {
  const std::string_view value = row.value;
  const auto body = value.substr(0, value.size() - checksum_bytes);
  if (value.size() < checksum_bytes || !value.ends_with(checksum(row.key, body)) ||
      !record.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
    refuse_damage(fmt::format("row {} of {} fails its checksum", row.key.number,
                              std::string{record.GetTypeName()}));
  }
}

void Ledger::missing(Table table) {
  refuse_damage(fmt::format("a row of the table {} is missing", tables[index_of(table)].name));
}

std::vector<Row> Ledger::scan(Scan scan) {
  if (scan.to && scan.from > *scan.to) return {};
  const auto& pending = changes_[index_of(scan.table)];
  const std::size_t max_rows = scan.max_rows;
  auto change = pending.lower_bound(scan.from);
  std::vector<Row> rows;
  std::size_t bytes = 0;

  const auto full = [&] { return rows.size() >= max_rows || bytes >= scan.max_bytes; };
  const auto add = [&](Row row) {
    bytes += row.size;
    work_ += row.size;
    rows.push_back(std::move(row));
  };
  const auto add_changes_through = [&](const std::optional<Key>& last) {
    for (; !full() && change != pending.end() && (!last || change->first <= *last); ++change) {
      if (const auto& [key, value] = *change; value) {
        add({key, scan.keys_only ? std::string{} : *value, value->size()});
      }
    }
  };

  // A change at the very first key often answers the scan with no trip to the store.
  if (change != pending.end() && change->first == scan.from) {
    add_changes_through(scan.from);
    if (scan.to == scan.from) return rows;
    scan.from = after(scan.from);
  }
  while (!full()) {
    work_ += read_cost;
    auto stored = store_.scan(scan);
    std::size_t stored_bytes = 0;
    for (Row& row : stored) {
      stored_bytes += row.size;
      scan.from = after(row.key);
      add_changes_through(row.key);
      if (!full() && !pending.contains(row.key)) add(std::move(row));
    }
    if (stored.size() < scan.max_rows && stored_bytes < scan.max_bytes) {
      add_changes_through(scan.to);
      break;
    }
    scan.max_rows *= 2;  // If it goes on, erased rows took the place of wanted ones.
  }
  return rows;
}

std::optional<Row> Ledger::first(Table table, Key from, std::optional<Key> to) {
  auto rows = scan({.table = table, .from = std::move(from), .to = std::move(to)});
  return rows.empty() ? std::nullopt : std::optional{std::move(rows.front())};
}

void Ledger::commit() {
  if (!changed_) return;
  store_.commit(changes_);
  changes_ = {};
  changed_ = false;
}

}  // namespace drainq::producer
