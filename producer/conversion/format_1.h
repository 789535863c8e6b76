#pragma once

#include <cstddef>
#include <vector>

#include "old_records.pb.h"
#include "producer/conversion/tables.h"

namespace drainq::producer::conversion {

// Converts the rows of format 1. A store of format 2 that began as format 1 has them too, beside
// its own: its release converted only the waiting jobs, and may have been stopped halfway.
class Format1 {
 public:
  Format1(Tables& tables, old::Progress& progress) : tables_(tables), progress_(progress) {}

  // The segments come first, in order. That leaves every job final, until one of the next two finds
  // it running or waiting. Returns false if the budget ran out among the outcomes.
  bool convert_segment(const Row& row, const Budget& budget);
  void convert_lease(const Row& row);
  void convert_waiting(Table table, const Row& row);

  void convert_log_entry(const Row& row);

 private:
  // Reads a table of jobs once, from the lowest id to the highest, a page at a time.
  class Ascending {
   public:
    Ascending(Ledger& ledger, Table table, bool keys_only)
        : ledger_(ledger), scan_{.table = table, .max_rows = 1000, .keys_only = keys_only} {}

    // The next row among the chunk's jobs from `from` on, or null. It lasts until the next call.
    const Row* next_in(const Chunk& chunk, JobId from = 0);

   private:
    Ledger& ledger_;
    Scan scan_;
    std::vector<Row> page_;
    std::size_t next_ = 0;
    bool ended_ = false;
  };

  bool derive_states(Chunk& chunk, const Budget& budget);

  Tables& tables_;
  old::Progress& progress_;
  Ascending states_{tables_.ledger, Table::states, true};
  Ascending outcomes_{tables_.ledger, Table::outcomes, false};
  Ascending histories_{tables_.ledger, Table::histories, true};
  Ascending checkpoints_{tables_.ledger, Table::checkpoints, true};
  stored::Outcomes outcomes_record_;  // It only saves allocations.
};

}  // namespace drainq::producer::conversion
