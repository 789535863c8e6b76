#include "producer/core/ledger/ledger.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

constexpr std::size_t checksum_bytes = 8;
constexpr std::size_t write_cost = 512;
constexpr std::size_t change_bytes = 32;  // In an entry, beside its name and value.
// Past this, writing the bytes twice costs more than the pages that it saves.
constexpr std::size_t largest_entry_bytes = 32 * limits::kib;
// A journal's entries are numbered from 1 after a multiple of this.
constexpr std::uint64_t journal_stride = std::uint64_t{1} << 20U;
static_assert(limits::journal_bytes / change_bytes < journal_stride);

std::string checksum(const Key& key, std::string_view record) {
  return sortable(static_cast<std::int64_t>(hash_of(record, hash_of(key.name, key.number))));
}

std::string encode(const Key& key, const google::protobuf::MessageLite& record) {
  const std::size_t size = record.ByteSizeLong();
  std::string value(size + checksum_bytes, '\0');
  record.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(value.data()));
  checksum(key, {value.data(), size}).copy(&value[size], checksum_bytes);
  return value;
}

}  // namespace

Ledger::Ledger(Store& store, const Sizes& sizes)
    : store_(store), sizes_(sizes), reads_(store, sizes.cached_table_bytes) {
  replay_journal();
}

void Ledger::replay_journal() {
  Changes replayed;
  for_each(Table::meta, numbered(1), {}, [&](const Row& row) {
    if (journal_entries_ == 0) journal_base_ = row.key.number / journal_stride * journal_stride;
    if (row.key != numbered(journal_base_ + ++journal_entries_)) missing(Table::meta);
    const auto entry = read<stored::JournalEntry>(row);
    for (const auto& change : entry.changes()) {
      // A later release's table comes with a required feature, which Meta refuses by name.
      if (change.table() >= tables.size()) continue;
      replayed.at(change.table())[{change.name(), change.number()}] =
          change.has_value() ? std::optional{change.value()} : std::nullopt;
    }
  });
  changes_ = std::move(replayed);
}

void Ledger::put(Table table, Key key, const google::protobuf::MessageLite& record) {
  std::string value = encode(key, record);
  change(table, std::move(key), std::move(value));
}

void Ledger::put_bytes(Table table, Key key, std::string_view record) {
  std::string value;
  value.reserve(record.size() + checksum_bytes);
  value.append(record).append(checksum(key, record));
  change(table, std::move(key), std::move(value));
}

void Ledger::put_number(Table table, Key key, std::int64_t number) {
  stored::Reference record;
  record.set_number(number);
  put(table, std::move(key), record);
}

void Ledger::put_ids(Table table, Key key, const IdSet& ids) {
  stored::Ids record;
  ids.encode(*record.mutable_ids());
  put(table, std::move(key), record);
}

void Ledger::erase(Table table, Key key, std::size_t bytes) {
  journal_room_ -= std::min(journal_room_, bytes);
  change(table, std::move(key), std::nullopt);
}

void Ledger::change(Table table, Key key, std::optional<std::string> value) {
  const std::size_t size = value ? value->size() : 0;
  work_ += write_cost + size;
  entry_bytes_ += change_bytes + key.name.size() + size;
  if (fits_journal()) {
    stored::JournalEntry::Change& noted = *entry_.add_changes();
    noted.set_table(static_cast<std::uint32_t>(table));
    noted.set_name(key.name);
    noted.set_number(key.number);
    if (value) noted.set_value(*value);
  }
  changes_[index_of(table)].insert_or_assign(std::move(key), std::move(value));
}

std::string_view Ledger::verify(const Row& row) {
  const std::string_view value = row.value;
  if (value.size() < checksum_bytes ||
      !value.ends_with(checksum(row.key, value.substr(0, value.size() - checksum_bytes)))) {
    damaged(fmt::format("a row numbered {} fails its checksum", row.key.number));
  }
  return value.substr(0, value.size() - checksum_bytes);
}

void Ledger::decode(const Row& row, google::protobuf::MessageLite& record) {
  verify(row);
  if (!record.ParseFromArray(row.value.data(),
                             static_cast<int>(row.value.size() - checksum_bytes))) {
    damaged(fmt::format("row {} is no {}", row.key.number, std::string{record.GetTypeName()}));
  }
}

void Ledger::damaged(std::string_view how) {
  throw StoreRefused{fmt::format("the store is damaged: {}. Restore it from a backup", how)};
}

void Ledger::missing(Table table) {
  damaged(fmt::format("a row of the table {} is missing", tables[index_of(table)].name));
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
    work_ += row.value.size();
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
    auto stored = reads_.scan(scan);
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
    // If it goes on, erased rows took the place of wanted ones.
    if (stored.size() >= scan.max_rows) scan.max_rows *= 2;
  }
  return rows;
}

void Ledger::read_ahead(std::vector<Scan> scans) {
  std::erase_if(scans, [&](const Scan& scan) {
    return (scan.to && scan.from > *scan.to) ||
           (scan.to == scan.from && changes_[index_of(scan.table)].contains(scan.from));
  });
  reads_.read_ahead(std::move(scans));
}

void Ledger::read_ahead_in_order(std::vector<Scan> scans) {
  if (!remote()) return;
  if (scans.size() <= few) {
    for (const Scan& scan : scans) first(scan.table, scan.from);
  }
  read_ahead(std::move(scans));
}

std::optional<Row> Ledger::first(Table table, Key from, std::optional<Key> to) {
  auto rows = scan({.table = table, .from = std::move(from), .to = std::move(to)});
  return rows.empty() ? std::nullopt : std::optional{std::move(rows.front())};
}

Row Ledger::require(Table table, const Key& key) {
  auto row = first(table, key, key);
  if (!row) missing(table);
  return std::move(*row);
}

bool Ledger::fits_journal() const {
  return entry_bytes_ <= std::min(journal_room_, largest_entry_bytes);
}

void Ledger::commit() {
  reads_.trim();
  if (entry_bytes_ == 0) return;
  fits_journal() ? commit_to_journal() : commit_to_tables();
  entry_.Clear();
  entry_bytes_ = 0;
}

void Ledger::commit_to_journal() {
  const Key key = numbered(journal_base_ + ++journal_entries_);
  Changes appended;
  appended[index_of(Table::meta)].emplace(key, encode(key, entry_));
  store_.timed_commit(appended);
  journal_room_ -= entry_bytes_;
}

void Ledger::commit_to_tables() {
  for (; journal_entries_ > 0; --journal_entries_) {
    changes_[index_of(Table::meta)].emplace(numbered(journal_base_ + journal_entries_),
                                            std::nullopt);
  }
  store_.timed_commit(changes_);
  reads_.committed(changes_);
  changes_ = {};
  journal_room_ = sizes_.journal_bytes;
  journal_base_ = store_.keeps_erased_rows() ? journal_base_ + journal_stride : 0;
}

}  // namespace drainq::producer
