#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

// Nearly every name that is looked up is new. For each shard of the table of names, a Bloom filter
// says so without a read.
//
// The filters are only in memory. Each is built from the table, a step in each turn: after a start,
// and again once its shard has taken as many hashes as it had, which also drops the erased ones.
class NameFilters {
 public:
  explicit NameFilters(Ledger& ledger);

  // False only if the table has no row for `hash`.
  [[nodiscard]] bool may_have(std::uint64_t hash) const;
  void add(std::uint64_t hash);

  void build(std::size_t rows);
  [[nodiscard]] bool building() const { return outgrown_ > 0; }

 private:
  struct Filter {
    std::vector<std::uint64_t> words;  // None until it is built.
    std::size_t hashes = 0;
    std::size_t most_hashes = 0;

    void add(std::uint64_t hash);
    void shrink();
    [[nodiscard]] bool outgrown() const { return hashes >= most_hashes; }
  };

  [[nodiscard]] std::size_t shard_of(std::uint64_t hash) const { return hash >> shift_; }
  [[nodiscard]] Filter empty_filter() const;
  void finish_before(std::size_t end);

  Ledger& ledger_;
  unsigned shift_;
  std::vector<Filter> filters_;
  std::size_t outgrown_ = filters_.size();

  // The next filter of one shard. It has all of that shard's hashes before `from_`.
  std::optional<Filter> draft_;
  std::size_t shard_ = 0;
  Key from_;
};

}  // namespace drainq::producer
