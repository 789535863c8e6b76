#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/ids.h"
#include "producer/core/jobs/cause.h"
#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

// The failed jobs, with the queue, the cause and the time of each. A row has those among 1,024
// consecutive ids in a few bytes each, so that counting them reads no job, however they arrived.
class Causes {
 public:
  struct Failure {
    std::string queue;
    Cause cause = 0;
    std::int64_t time = 0;  // On the wall clock, as users ask for it.
  };

  explicit Causes(Ledger& ledger) : ledger_(ledger) {}

  void add(JobId job, Failure failure) { edit(job, std::move(failure)); }
  void remove(JobId job) { edit(job, std::nullopt); }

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

  void flush();

 private:
  static constexpr JobId block_ids = 1024;
  using Edits = std::map<JobId, std::optional<Failure>>;

  void edit(JobId job, std::optional<Failure> failure);
  void rewrite(JobId block, const Edits& edits);

  Ledger& ledger_;
  std::map<JobId, Edits> edits_;  // By block.
};

}  // namespace drainq::producer
