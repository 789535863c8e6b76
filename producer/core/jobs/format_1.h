#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "producer/core/jobs/chunk.h"
#include "producer/core/ledger/ledger.h"

// Reads what a store of format 1 left. Those rows stay as they are until they are purged, but for
// the waiting jobs, which upkeep/upgrade.h converts.
namespace drainq::producer::format_1 {

// Takes every job of `chunk` to be final. The upgrade then sets those right that are not.
void derive_states(Ledger& ledger, Chunk& chunk);

// Gives a lease its `ids` and `cancelled`.
void convert(stored::Lease& lease);

// A table from names to numbers, which costs nothing once it has been found empty.
class NameTable {
 public:
  NameTable(Ledger& ledger, Table table);

  void foresee(const std::vector<std::string>& names);
  std::int64_t find(const std::string& name);  // 0 if it is not there.
  void remove(const std::string& name, std::int64_t number);
  [[nodiscard]] bool in_use() const { return in_use_; }

 private:
  Ledger& ledger_;
  Table table_;
  bool in_use_;
};

}  // namespace drainq::producer::format_1
