#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "producer/core/jobs/batches.h"
#include "producer/core/jobs/queues.h"
#include "producer/core/jobs/segments.h"
#include "producer/core/ledger/arena.h"

namespace drainq::producer {

wire::State state_after(const wire::Run& run);

// A job, and how a run of it ended. The run belongs to a message or a piece of the caller's.
struct Ending {
  JobId job = 0;
  wire::Run* run = nullptr;
};

// Consecutive jobs of one segment: all final, and then the whole of one row, or none final.
struct Piece {
  JobId first = 0;
  JobId last = 0;
  ArenaPtr<stored::Outcomes> outcomes;

  wire::Run& run(JobId job) { return *outcomes->mutable_runs(static_cast<int>(job - first)); }
};

// The final jobs, and the counts of them in their batches and queues.
class Outcomes {
 public:
  Outcomes(Ledger& ledger, Queues& queues, Batches& batches)
      : ledger_(ledger), queues_(queues), batches_(batches) {}

  void record(const Segment& segment, const std::string& consumer, std::vector<Ending> endings);

  // The piece that has `job`. If that job is not final, the piece starts with it.
  Piece piece(const Segment& segment, JobId job, Arena* arena = nullptr);

  // Makes `jobs`, which ascend within `piece`, no longer final.
  void reopen(const Segment& segment, Piece& piece, const std::vector<JobId>& jobs);

  // Whether `job` became final since the last forget_news().
  [[nodiscard]] bool just_finished(JobId job) const;
  void forget_news() { news_.clear(); }

 private:
  void write(std::span<const Ending> endings, std::uint64_t log, const std::string& consumer);
  void count(const Segment& segment, std::span<const Ending> endings, bool add);

  Ledger& ledger_;
  Queues& queues_;
  Batches& batches_;
  std::map<JobId, JobId> news_;  // Last to first.
};

}  // namespace drainq::producer
