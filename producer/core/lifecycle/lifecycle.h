#pragma once

#include <random>
#include <span>
#include <string>
#include <vector>

#include "drainq/consumer.pb.h"
#include "producer/core/jobs/jobs.h"
#include "producer/core/lifecycle/pending_cancels.h"
#include "producer/core/waiting/backlog.h"

namespace drainq::producer {

// What happens to a job:
//
//            admit           start            end_runs
//   submit ────────► waiting ──────► running ──────────► succeeded, failed, cancelled
//                     ▲ │ ▲             │                  ▲ │
//                     │ │ └─────────────┘ handed back,     │ │
//                     │ │                 failed or lost   │ │
//                     │ └─────────────── cancel ───────────┘ │
//                     └───────────────── retry ──────────────┘
class Lifecycle : public UsesJobs {
 public:
  // One message of a consumer's, and whether all of it was taken.
  struct Reported {
    wire::Reports* reports = nullptr;
    const Principal* sender = nullptr;
    bool taken = true;
  };

  // `kept` has the Singles that are final.
  Lifecycle(Jobs& jobs, Backlog& backlog, Timers& kept, PendingCancels& pending_cancels,
            std::uint64_t seed)
      : UsesJobs(jobs),
        backlog_(backlog),
        kept_(kept),
        pending_cancels_(pending_cancels),
        random_(seed) {}

  void admit(Job job);
  void start(Job job, Lease& lease);

  // Applies the reports that belong to their session's current leases, and drops the others. One
  // of more than `most_bytes` is put off.
  void report(std::span<Reported> messages, std::size_t most_bytes);

  // Ends the runs of these jobs, with HANDED_BACK or LOST.
  void revoke(std::span<const Job> jobs, wire::Run::End end);

  void cancel(std::span<const Job> waiting, const std::string& error = "cancelled");

  // For a final job. After the last, the caller has Outcomes rewrite what `reader` has read.
  void read_ahead_retry(std::span<const Job> jobs);
  void retry(Job job, OutcomeReader& reader);

  // Has cancelled jobs wait again, for their prerequisites. Their expiry and their batch's stop
  // hold.
  void revive(std::span<const Job> jobs);

  // One step of ending each waiting stand-in as its holder has ended. Returns how many it took.
  std::size_t copy_endings(std::span<const Job> stand_ins, std::span<const Job> holders);

  // One step of cancelling the waiting jobs that have expired, or whose batch is stopped.
  void sweep();

  // Gives a Single rows of its own, so that it can grow.
  BatchNumber promote(Job job);

 private:
  void end_runs(const std::vector<Ending>& runs);
  void observe(const Ending& ending);
  bool is_last(const Ending& ending);
  std::uint32_t crashes_before(Job job, const stored::History& history);
  std::int64_t note_run(const Ending& ending);
  void note_retry(const Ending& ending, std::int64_t backoff_ms, stored::History& history);
  void finish(const stored::Lease& under, std::vector<Ending> endings);
  void reopen(Job job, OutcomeReader& reader);
  void sweep_if_stopped(Job job);

  Backlog& backlog_;
  Timers& kept_;
  PendingCancels& pending_cancels_;
  std::mt19937_64 random_;
};

}  // namespace drainq::producer
