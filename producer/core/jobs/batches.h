#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "ledger/records.pb.h"
#include "producer/core/ledger/ledger.h"
#include "producer/core/ledger/meta.h"

namespace drainq::producer {

// Numbers batches inside the store, so that a name is free again as soon as its batch expires.
using BatchNumber = std::uint64_t;

inline std::uint64_t unfinished(const stored::Batch& batch) {
  return batch.jobs() - batch.succeeded() - batch.failed() - batch.cancelled();
}

// The batches, behind a bounded cache. References last until the next flush.
class Batches {
 public:
  Batches(Ledger& ledger, Meta& meta) : ledger_(ledger), meta_(meta) {}

  std::optional<BatchNumber> find(const std::string& name);
  BatchNumber require(const std::string& name);  // Throws Refused.
  const stored::Batch& get(BatchNumber number);
  stored::Batch& edit(BatchNumber number);
  BatchNumber create(const std::string& name);

  // Frees the name and hides the jobs. Their rows are then purged, and last the batch is erased.
  void expire(BatchNumber number);
  void erase(BatchNumber number);

  // Whether it was edited since the last flush.
  [[nodiscard]] bool edited(BatchNumber number) const { return dirty_.contains(number); }

  void flush();

 private:
  stored::Batch& load(BatchNumber number);
  void update_expiry(BatchNumber number, stored::Batch& batch);

  Ledger& ledger_;
  Meta& meta_;
  std::unordered_map<BatchNumber, stored::Batch> cache_;
  std::unordered_map<std::string, BatchNumber> names_;
  std::set<BatchNumber> dirty_;
};

}  // namespace drainq::producer
