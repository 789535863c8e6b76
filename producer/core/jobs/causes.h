#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/ids.h"
#include "producer/core/jobs/cause.h"
#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

// The failed jobs, with the queue, the cause and the time of each. A row has those among 1,024
// consecutive ids in a few bytes each, so that counting them reads no job, however they arrived.
//
// Some are *unindexed* until they have been added anew: those in the table `failures`, which has
// only ids, and those in rows that were grouped by other rules. Each start looks through the rows
// for such.
class Causes {
 public:
  struct Failure {
    std::string queue;
    Cause cause = 0;
    std::int64_t time = 0;  // On the wall clock, as users ask for it.
  };

  explicit Causes(Ledger& ledger);

  void add(JobId job, Failure failure);
  void remove(JobId job);

  // The highest ids first.
  std::vector<JobId> latest(std::size_t count);

  // The next few rows from `from` on, which it moves past them. None after the last.
  std::vector<Row> page(Key& from);

  // Calls `visit` with the id and the time of each job of the row's group, in the order of time.
  template <class Visit>
  static void for_each(const Row& row, const stored::Causes::Group& group, const Visit& visit) {
    const JobId first = static_cast<JobId>(-row.key.number) * block_ids;
    std::int64_t time = group.first();
    const std::uint64_t* member = group.members().data();
    for (int left = group.members_size() / 2; left > 0; --left, member += 2) {
      time += static_cast<std::int64_t>(member[1]);
      visit(first + member[0], time);
    }
  }

  [[nodiscard]] bool has_unindexed() const {
    return has_bare_ids_ || unchecked_ || !outdated_.empty();
  }
  [[nodiscard]] bool has_bare_ids() const { return has_bare_ids_; }  // No row has those.
  // The next few, if any, for the caller to add.
  std::vector<JobId> unindexed();

  void flush();

 private:
  static constexpr JobId block_ids = 1024;
  using Edits = std::map<JobId, std::optional<Failure>>;

  void edit(JobId job, std::optional<Failure> failure);
  std::vector<JobId> bare_ids();
  void find_outdated_row();
  void rewrite(JobId block, const Edits& edits);

  Ledger& ledger_;
  std::map<JobId, Edits> edits_;  // By block.
  bool has_bare_ids_;
  std::optional<Key> unchecked_;            // The rows from here on may be by other rules.
  std::map<JobId, std::int64_t> outdated_;  // What is left of one such row, with the times.
  std::set<JobId> regrouped_;               // The blocks whose edits leave nothing by other rules.
};

}  // namespace drainq::producer
