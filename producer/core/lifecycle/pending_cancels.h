#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "producer/core/jobs/jobs.h"
#include "producer/core/lifecycle/filter.h"

namespace drainq::producer {

// Waiting jobs that are as good as cancelled: they have expired, their batch has reached its
// max_failures, they are being deleted, or a cancel that takes several steps has not come to them
// yet. None of them may run meanwhile, or be given anything that must not be lost.
class PendingCancels : public UsesJobs {
 public:
  explicit PendingCancels(Jobs& jobs);

  // Whether the job may be one of them, and whether it is. If claims() says so, the caller cancels
  // it.
  bool may_claim(Job job);
  bool claims(Job job);

  // The batch is stopped, and may have waiting jobs from `from` on.
  void stop(BatchNumber batch, JobId from);
  [[nodiscard]] bool sweeping() const { return !sweeps_.empty(); }

  // The waiting jobs in the next chunk of a stopped batch, for the caller to cancel.
  std::vector<Job> sweep();

  // A cancel has taken a step, and `rest` is what it has left. Returns how many of its jobs were
  // claimed since its last step.
  std::uint64_t cancel_stepped(const Filter& rest);

  // A cancel whose client has left is forgotten after a while. After a retry of one of its jobs
  // it claims none, until its next step.
  void lapse();
  void spare(Job job);

 private:
  struct Cancel {
    Filter rest;
    std::int64_t lapses = 0;
    std::uint64_t claimed = 0;
  };

  bool is_due(Job job);
  bool covers(const Cancel& cancel, Job job);

  std::map<BatchNumber, JobId> sweeps_;  // To the job that each goes on from.
  std::map<std::int64_t, Cancel> cancels_;
};

}  // namespace drainq::producer
