#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "producer/core/jobs/chunks.h"
#include "producer/core/ledger/id_lists.h"

namespace drainq::producer {

// One job at a time holds a group, from when its turn comes until it is final. The others wait
// behind it, in the order of their ids.
class Groups {
 public:
  Groups(Ledger& ledger, Chunks& chunks) : ledger_(ledger), chunks_(chunks), lists_(ledger, 4) {}

  // Jobs with one debounce key are a group too.
  static bool has_group(const wire::JobOptions& options) {
    return !options.group().empty() || !options.debounce().empty();
  }
  static std::string name_of(const std::string& queue, const wire::JobOptions& options);
  static std::string name_of(Job job) { return name_of(job.queue(), job.options()); }

  void read_ahead(std::span<const IdLists::Visit> visits) { lists_.read_ahead(visits); }

  // Returns whether the job now holds its group, and does not wait behind another.
  bool join(Job job);
  void leave(Job job);  // For a job that waits behind another.

  // A holder that waits for its prerequisites must not keep out an earlier job, which was retried
  // and may be one of them. So the group notes a holder that has any, and it can be made to yield.
  // The note lasts until the group is passed on.
  void note_dependent(Job holder);
  JobId dependent_holder(Job member) { return lists_.get(name_of(member)).mark(); }
  void yield(Job holder);

  bool is_empty(Job job) { return !lists_.get(name_of(job)).held(); }

  // The first jobs that wait behind the holder.
  std::vector<JobId> behind(Job member, std::size_t most);

  // The job that held its group is final. pass_on() gives the group to the next.
  void release(Job job) { released_.push_back(name_of(job)); }

  // One step of that. `start` gets the new holders.
  void pass_on(const std::function<void(std::span<const Job>)>& start);
  [[nodiscard]] bool busy() const { return !released_.empty() || any_stored_; }

  void flush();

 private:
  Ledger& ledger_;
  Chunks& chunks_;
  IdLists lists_;
  std::vector<std::string> released_;
  bool any_stored_ = true;  // Released groups that an earlier turn had no room for.
};

}  // namespace drainq::producer
