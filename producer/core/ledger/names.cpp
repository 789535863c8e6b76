#include "producer/core/ledger/names.h"

#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// Sorts as the hashes do.
std::string name_of_hash(Names::Hash hash) {
  return sortable(static_cast<std::int64_t>(static_cast<std::uint64_t>(hash) ^ sign_bit));
}

}  // namespace

Names::Names(Ledger& ledger, const Meta& meta)
    : ledger_(ledger),
      meta_(meta),
      shards_(std::size_t{1} << ledger.sizes().name_shard_bits),
      changed_(meta.now()) {
  ledger.for_each(Table::name_log, {}, {}, [&](const Row& row) {
    if (last_row_ == 0) last_row_ = (first_row_ = row.key.number) - 1;
    if (row.key != numbered(++last_row_)) Ledger::missing(Table::name_log);
    const auto record = Ledger::read<stored::NameChanges>(row);
    for (int i = 0; i < record.hashes_size(); ++i) {
      apply({Hash{record.hashes(i)}, record.numbers(i)});
    }
    next_shard_ = record.first_shard();
    for (std::uint32_t i = 0; i < record.shards(); ++i) clear_next_shard();
  });
}

Names::Hash Names::hash(Kind kind, std::string_view queue, std::string_view name) const {
  const auto bits = hash_of(name, hash_of(queue, meta_.name_seed()));
  // The lowest bits are the kind, so that a number is never taken for one of another kind.
  return Hash{(bits << (64 - ledger_.sizes().name_bits)) | static_cast<std::uint64_t>(kind)};
}

Scan Names::rows_of(Hash hash) {
  constexpr std::size_t more_than_collide = 1024;
  const std::string name = name_of_hash(hash);
  return {Table::names, {name, lowest_number}, Key{name, highest_number}, more_than_collide};
}

Names::Shard& Names::shard_of(Hash hash) {
  return shards_[static_cast<std::uint64_t>(hash) >> (64 - ledger_.sizes().name_shard_bits)];
}

std::span<const Names::Change> Names::waiting(Hash hash) {
  const std::vector<Change>& changes = shard_of(hash).changes;
  const auto first = std::ranges::lower_bound(changes, hash, {}, &Change::hash);
  return {first,
          std::find_if(first, changes.end(), [&](Change each) { return each.hash != hash; })};
}

std::vector<std::int64_t> Names::read_ahead(std::span<const Hash> hashes) {
  ledger_.read_ahead(hashes, rows_of);
  std::vector<std::int64_t> numbers;
  for (const Hash hash : hashes) {
    find(hash, [&](std::int64_t number) {
      numbers.push_back(number);
      return false;
    });
  }
  return numbers;
}

void Names::note(Change change) {
  turn_.add_hashes(static_cast<std::uint64_t>(change.hash));
  turn_.add_numbers(change.code);
  apply(change);
}

// A number is never added twice, so removing one that still waits leaves nothing to write.
void Names::apply(Change change) {
  std::vector<Change>& changes = shard_of(change.hash).changes;
  auto place = std::ranges::lower_bound(changes, change.hash, {}, &Change::hash);
  for (; place != changes.end() && place->hash == change.hash; ++place) {
    if (place->number() != change.number()) continue;
    changes.erase(place);
    return;
  }
  changes.insert(place, change);
}

void Names::clear_next_shard() {
  shards_[next_shard_] = {.written = last_row_};
  next_shard_ = (next_shard_ + 1) % shards_.size();
}

void Names::flush() {
  constexpr std::size_t rows_a_shard = 16;
  constexpr std::int64_t quiet_ms = 10'000;
  const std::size_t entries = ledger_.sizes().name_shard_entries;
  if (turn_.hashes_size() > 0) {
    changed_ = meta_.now();
    owed_ += turn_.hashes_size() + (entries / rows_a_shard);
  } else if (first_row_ > last_row_ || meta_.now() - changed_ < quiet_ms) {
    return;
  }

  ++last_row_;
  turn_.set_first_shard(static_cast<std::uint32_t>(next_shard_));
  // In a quiet spell the rest is written too, so that a start has nothing to read.
  std::size_t written = 0;
  while (turn_.shards() < shards_.size() &&
         (turn_.hashes_size() > 0 ? owed_ >= entries : written < entries)) {
    for (const Change& change : shards_[next_shard_].changes) {
      Key key{name_of_hash(change.hash), change.number()};
      if (change.removed()) {
        ledger_.erase(Table::names, std::move(key));
      } else {
        ledger_.put_bytes(Table::names, std::move(key), {});
      }
      ++written;
    }
    clear_next_shard();
    turn_.set_shards(turn_.shards() + 1);
    owed_ -= std::min(owed_, entries);
  }
  ledger_.put(Table::name_log, numbered(last_row_), turn_);
  turn_.Clear();
  for (; first_row_ <= shards_[next_shard_].written; ++first_row_) {
    ledger_.erase(Table::name_log, numbered(first_row_));
  }
}

}  // namespace drainq::producer
