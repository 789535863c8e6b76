#pragma once

#include <span>
#include <string>
#include <vector>

#include "producer/core/jobs/batches.h"

namespace drainq::producer {

// Which job has an idempotency key, or is the latest with a debounce key. The key itself is in the
// job's chunk.
class IdempotencyKeys {
 public:
  IdempotencyKeys(Ledger& ledger, Names& names, Chunks& chunks, Batches& batches)
      : ledger_(ledger), names_(names), chunks_(chunks), batches_(batches) {}

  void read_ahead(std::span<const Newcomer> newcomers);

  Job holder(const std::string& queue, const std::string& key);  // False if the key is free.

  Job debouncing(const std::string& queue, const std::string& key);  // Likewise.

  // A later job is about to take the debounce key of this one.
  void outdate(Job job);

  // These do nothing for a job with no key.
  void add(Job job);
  void purge(Job job);

 private:
  void read_candidates_from(JobId id);
  void end_debounce(Job job);
  [[nodiscard]] Names::Hash hash(std::string_view queue, std::string_view key) const {
    return names_.hash(Names::Kind::idempotency_key, queue, key);
  }
  [[nodiscard]] Names::Hash debounce_hash(std::string_view queue, std::string_view key) const {
    return names_.hash(Names::Kind::debounce_key, queue, key);
  }

  Ledger& ledger_;
  Names& names_;
  Chunks& chunks_;
  Batches& batches_;

  // The jobs that may have the keys that were last read ahead, in that order.
  std::vector<JobId> candidates_;
  std::size_t candidates_read_ = 0;
  std::size_t read_at_once_ = limits::message_items;
};

}  // namespace drainq::producer
