#pragma once

#include <span>
#include <vector>

#include "producer/conversion/tables.h"

namespace drainq::producer::conversion {

// Converts what format 2 stores otherwise than format 3: debounced jobs, and the causes of
// failures.
class Format2 {
 public:
  explicit Format2(Tables& tables) : tables_(tables) {}

  void read_ahead_chunks(std::span<const Row> rows);
  // The chunks come in order. Returns false for a segment of format 1.
  bool convert_chunk(const Row& row);

  void read_ahead_outcomes(const std::vector<JobId>& ids);
  // These two come once every job has its state.
  void convert_causes(const Row& row);
  void convert_failure(const Row& row);

 private:
  void split_debounced_parts(const Key& key);
  void restore_debounce_key(Job job);
  wire::Run last_run(Job job);

  Tables& tables_;
  stored::Chunk chunk_;  // The one that is being converted.
  OutcomeReader outcomes_{tables_.ledger, OutcomeReader::Outputs::small};
};

}  // namespace drainq::producer::conversion
