#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "common/ids.h"
#include "producer/core/ledger/ledger.h"
#include "producer/core/ledger/meta.h"
#include "producer/core/ledger/name_filters.h"

namespace drainq::producer {

// An index from the hash of a name to the numbers that may have that name.
//
// Hashes are random, so writing each at once would write a page for each. Instead a turn's changes
// are one row of a log, and wait in memory. A shard at a time they go to the table, in order, at a
// pace that bounds both the memory and the log.
class Names {
 public:
  enum class Kind : std::uint8_t { batch, idempotency_key, debounce_key };
  enum class Hash : std::uint64_t {};

  Names(Ledger& ledger, const Meta& meta);

  [[nodiscard]] Hash hash(Kind kind, std::string_view queue, std::string_view name) const;

  // Returns the numbers that find() may ask about.
  std::vector<std::int64_t> read_ahead(std::span<const Hash> hashes);

  // The first number under `hash` for which `has_name` is true, or 0.
  template <class HasName>
  std::int64_t find(Hash hash, const HasName& has_name) {
    const Bucket& changes = bucket_of(hash);
    for (const Change& change : changes) {
      if (change.hash == hash && !change.removed() && has_name(change.number())) {
        return change.number();
      }
    }
    if (!filters_.may_have(raw(hash))) return 0;
    for (const Row& row : ledger_.scan(rows_of(hash))) {
      Ledger::verify(row);
      const std::int64_t number = row.key.number;
      const auto changed = [&](const Change& change) {
        return change.hash == hash && change.number() == number;
      };
      if (std::ranges::none_of(changes, changed) && has_name(number)) return number;
    }
    return 0;
  }

  void add(Hash hash, std::int64_t number) { note({hash, 2 * number}); }
  void remove(Hash hash, std::int64_t number) { note({hash, (2 * number) + 1}); }

  // One step. Look-ups are right without it, and only slower.
  void build_filters();
  [[nodiscard]] bool building_filters() const { return filters_.building(); }

  void flush();

 private:
  struct Change {
    Hash hash{};
    std::int64_t code = 0;  // As in the log.

    [[nodiscard]] std::int64_t number() const { return code >> 1; }
    [[nodiscard]] bool removed() const { return (code & 1) != 0; }
  };

  using Bucket = std::vector<Change>;

  static Scan rows_of(Hash hash);
  [[nodiscard]] std::size_t cost_of_row() const;
  [[nodiscard]] std::size_t usual_waiting() const;
  Bucket& bucket_of(Hash hash);
  std::span<Bucket> next_shard();
  void note(Change change);
  bool apply(Change change);
  std::size_t write_next_shard();
  void clear_next_shard();

  Ledger& ledger_;
  const Meta& meta_;
  NameFilters filters_;
  // For each shard: the table has what the log has for it up to this row.
  std::vector<std::uint64_t> written_;
  std::vector<Bucket> buckets_;  // The changes that wait.
  std::size_t next_shard_ = 0;
  std::size_t owed_ = 0;  // Towards writing the next shard.
  // A few changes of a shard cost nearly as many pages as many do. So after an empty log, this many
  // more gather before anything is owed.
  std::size_t gathering_;
  stored::NameChanges turn_;
  std::uint64_t first_row_ = 1;  // Of the log.
  std::uint64_t last_row_ = 0;
  std::int64_t changed_ = 0;  // When a name last was.
};

}  // namespace drainq::producer
