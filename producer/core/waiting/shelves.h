#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "producer/core/ledger/meta.h"

namespace drainq::producer {

// For each tenant of a queue, the levels at which its lanes are shelved, in order. Jobs and
// suspects have a shelf each. See Shares.
class Shelves {
 public:
  Shelves(Ledger& ledger, Meta& meta) : ledger_(ledger), meta_(meta) {}

  void add(const std::string& level, const std::string& tenant);
  void remove(const std::string& level, const std::string& tenant);  // If it is there.

  // The first few on the shelf that `level` would be on, from that level on.
  std::vector<std::string> from(const std::string& level, const std::string& tenant,
                                std::size_t most);

 private:
  Ledger& ledger_;
  Meta& meta_;
};

}  // namespace drainq::producer
