#include "producer/core/ledger/name_filters.h"

#include <algorithm>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// A hash sets up to six bits of one word, so a look-up misses the processor's cache only once.
struct FilterSpot {
  FilterSpot(std::uint64_t hash, std::size_t words) {
    std::uint64_t random = XXH3_64bits(&hash, sizeof hash);
    for (int i = 0; i < 6; ++i, random >>= 6U) bits |= std::uint64_t{1} << (random % 64);
    word = random % words;
  }

  std::uint64_t bits = 0;
  std::size_t word = 0;
};

}  // namespace

void NameFilters::Filter::add(std::uint64_t hash) {
  ++hashes;
  if (words.empty()) return;
  const FilterSpot spot{hash, words.size()};
  words[spot.word] |= spot.bits;
}

// Folds it to the least size at which about 1% of new names pass, until it is outgrown.
void NameFilters::Filter::shrink() {
  constexpr std::size_t hashes_a_word = 5;
  most_hashes = (2 * hashes) + hashes_a_word;
  while (words.size() % 2 == 0 && words.size() / 2 * hashes_a_word >= most_hashes) {
    const std::size_t half = words.size() / 2;
    for (std::size_t i = 0; i < half; ++i) words[i] |= words[half + i];
    words.resize(half);
  }
  words.shrink_to_fit();
}

NameFilters::NameFilters(Ledger& ledger)
    : ledger_(ledger),
      shift_(64 - ledger.sizes().name_shard_bits),
      filters_(std::size_t{1} << ledger.sizes().name_shard_bits) {}

bool NameFilters::may_have(std::uint64_t hash) const {
  const std::vector<std::uint64_t>& words = filters_[shard_of(hash)].words;
  if (words.empty()) return true;
  const FilterSpot spot{hash, words.size()};
  return (words[spot.word] & spot.bits) == spot.bits;
}

void NameFilters::add(std::uint64_t hash) {
  Filter& filter = filters_[shard_of(hash)];
  filter.add(hash);
  if (filter.hashes == filter.most_hashes) ++outgrown_;
  if (draft_ && shard_of(hash) == shard_) draft_->add(hash);
}

NameFilters::Filter NameFilters::empty_filter() const {
  return {std::vector<std::uint64_t>(ledger_.sizes().name_filter_words)};
}

// Completes the filters of the shards before `end`.
void NameFilters::finish_before(std::size_t end) {
  for (; shard_ < end; ++shard_, --outgrown_) {
    if (!draft_) draft_ = empty_filter();
    draft_->shrink();
    filters_[shard_] = *std::exchange(draft_, std::nullopt);
  }
}

// One scan, however many shards it passes, so that it is one trip to a remote store.
void NameFilters::build(std::size_t rows) {
  if (!building()) return;
  if (!draft_) {
    shard_ %= filters_.size();
    while (!filters_[shard_].outgrown()) shard_ = (shard_ + 1) % filters_.size();
    from_ = {name_of_hash(shard_ << shift_), lowest_number};
  }
  std::size_t end = shard_ + 1;
  while (end < filters_.size() && filters_[end].outgrown()) ++end;
  const Key to{name_of_hash((end << shift_) - 1), highest_number};
  const auto found = ledger_.scan({.table = Table::names,
                                   .from = from_,
                                   .to = to,
                                   .max_rows = rows,
                                   .max_bytes = highest_number,
                                   .keys_only = true});
  for (const Row& row : found) {
    const std::uint64_t hash = hash_in(row.key);
    finish_before(shard_of(hash));
    if (!draft_) draft_ = empty_filter();
    draft_->add(hash);
  }
  if (found.size() < rows) return finish_before(end);
  from_ = after(found.back().key);
}

}  // namespace drainq::producer
