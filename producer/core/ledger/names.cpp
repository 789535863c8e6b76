#include "producer/core/ledger/names.h"

#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// Each shard's waiting changes lie in this many buckets, so few that none needs an order.
constexpr unsigned name_bucket_bits = 6;

}  // namespace

Names::Names(Ledger& ledger, const Meta& meta)
    : ledger_(ledger),
      meta_(meta),
      filters_(ledger),
      written_(std::size_t{1} << ledger.sizes().name_shard_bits),
      buckets_(written_.size() << name_bucket_bits),
      gathering_(usual_waiting()),
      changed_(meta.now()) {
  ledger.for_each(Table::name_log, {}, {}, [&](const Row& row) {
    if (last_row_ == 0) last_row_ = (first_row_ = row.key.number) - 1;
    if (row.key != numbered(++last_row_)) Ledger::missing(Table::name_log);
    const auto record = Ledger::read<stored::NameChanges>(row);
    gathering_ -= std::min<std::size_t>(gathering_, cost_of_row() + record.hashes_size());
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
  const std::string name = name_of_hash(raw(hash));
  return {Table::names, {name, lowest_number}, Key{name, highest_number}, more_than_collide};
}

// Towards writing a shard, so that many small turns do not make a long log.
std::size_t Names::cost_of_row() const { return 1 + (ledger_.sizes().name_shard_entries / 64); }

std::size_t Names::usual_waiting() const {
  return written_.size() * ledger_.sizes().name_shard_entries / 2;
}

Names::Bucket& Names::bucket_of(Hash hash) {
  return buckets_[raw(hash) >> (64 - ledger_.sizes().name_shard_bits - name_bucket_bits)];
}

std::span<Names::Bucket> Names::next_shard() {
  return std::span{buckets_}.subspan(next_shard_ << name_bucket_bits, 1U << name_bucket_bits);
}

std::vector<std::int64_t> Names::read_ahead(std::span<const Hash> hashes) {
  ledger_.read_ahead(filtered(hashes, [&](Hash hash) { return filters_.may_have(raw(hash)); }),
                     rows_of);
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
  turn_.add_hashes(raw(change.hash));
  turn_.add_numbers(change.code);
  if (apply(change)) ++owed_;
}

// A number is never added twice, so removing one that still waits leaves nothing to write.
// Returns whether the change waits.
bool Names::apply(Change change) {
  Bucket& changes = bucket_of(change.hash);
  const auto same = std::ranges::find_if(changes, [&](const Change& each) {
    return each.hash == change.hash && each.number() == change.number();
  });
  if (same != changes.end()) {
    changes.erase(same);
    return false;
  }
  changes.push_back(change);
  return true;
}

// Returns how many changes it had.
std::size_t Names::write_next_shard() {
  std::size_t written = 0;
  for (const Bucket& changes : next_shard()) {
    written += changes.size();
    for (const Change& change : changes) {
      Key key{name_of_hash(raw(change.hash)), change.number()};
      if (change.removed()) {
        ledger_.erase(Table::names, std::move(key));
      } else {
        ledger_.put_bytes(Table::names, std::move(key), {});
        filters_.add(raw(change.hash));
      }
    }
  }
  clear_next_shard();
  return written;
}

void Names::clear_next_shard() {
  for (Bucket& changes : next_shard()) changes = Bucket{};
  written_[next_shard_] = last_row_;
  next_shard_ = (next_shard_ + 1) % written_.size();
}

// A shard's filter is read anew for each hash that it has taken, twice at most.
void Names::build_filters() {
  const auto hashes = static_cast<std::size_t>(turn_.hashes_size());
  filters_.build(1 + (ledger_.sizes().step_jobs / 4) + (2 * hashes));
}

void Names::flush() {
  constexpr std::int64_t quiet_ms = 10'000;
  const std::size_t entries = ledger_.sizes().name_shard_entries;
  if (turn_.hashes_size() > 0) {
    changed_ = meta_.now();
    owed_ += cost_of_row();
    const std::size_t gathered = std::min(owed_, gathering_);
    owed_ -= gathered;
    gathering_ -= gathered;
  } else if (first_row_ > last_row_ || meta_.now() - changed_ < quiet_ms) {
    return;
  }

  ++last_row_;
  turn_.set_first_shard(static_cast<std::uint32_t>(next_shard_));
  // In a quiet spell the rest is written too, so that a start has nothing to read.
  std::size_t written = 0;
  while (turn_.shards() < written_.size() &&
         (turn_.hashes_size() > 0 ? owed_ >= entries : written < entries)) {
    written += write_next_shard();
    turn_.set_shards(turn_.shards() + 1);
    owed_ -= std::min(owed_, entries);
  }
  ledger_.put(Table::name_log, numbered(last_row_), turn_);
  turn_.Clear();
  for (; first_row_ <= written_[next_shard_]; ++first_row_) {
    ledger_.erase(Table::name_log, numbered(first_row_));
  }
  if (first_row_ > last_row_) gathering_ = usual_waiting();
}

}  // namespace drainq::producer
