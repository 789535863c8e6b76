#pragma once

#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "drainq/consumer.pb.h"
#include "producer/core/books.h"

namespace drainq::producer {

// Who a lease goes to.
struct Holder {
  SessionId session{};
  std::uint64_t handshake = 0;
  std::string name;
};

// What happens to a job:
//
//            admit           lease            end_runs
//   submit ────────► waiting ──────► running ──────────► succeeded, failed, cancelled
//                     ▲ │ ▲             │                  ▲ │
//                     │ │ └─────────────┘ handed back,     │ │
//                     │ │                 failed or lost   │ │
//                     │ └─────────────── cancel ───────────┘ │
//                     └───────────────── retry ──────────────┘
class Lifecycle {
 public:
  Lifecycle(Books& books, std::uint64_t seed);

  void admit(const Segment& segment, const Span& span);

  // Leases jobs from the front of `span`, which Backlog::front gave, until they pass `max_bytes`.
  // Fills `out` and returns its size in bytes.
  std::size_t lease(const SegmentPtr& segment, const Span& span, std::uint64_t max_jobs,
                    std::size_t max_bytes, const Holder& holder, wire::Lease& out);

  // Applies the reports that belong to the session's current leases, and drops the others.
  void report(wire::Reports& reports);

  // Ends the lease of those jobs for which `which` is true, with HANDED_BACK or LOST.
  void revoke(Lease& lease, wire::Run::End end, const std::function<bool(JobId)>& which);

  void cancel_waiting(const Segment& segment, JobId first, JobId last);

  // `jobs` ascend within `piece`.
  void retry(const Segment& segment, Piece piece, const std::vector<JobId>& jobs);

  // One step of cancelling the waiting jobs of batches that have reached their max_failures.
  void sweep();
  [[nodiscard]] bool sweeping() const { return !sweeps_.empty(); }

 private:
  void end_runs(Lease& lease, std::vector<Ending> runs);
  bool is_last(const Lease& lease, Ending& ending);
  Span note_run(const Lease& lease, Ending& ending);
  void note_retry(const Segment& segment, const Ending& ending, std::int64_t backoff_ms);
  void save_checkpoint(Lease& lease, wire::Report& report, std::uint64_t number);
  void finish(const Segment& segment, const std::string& consumer, std::vector<Ending> endings);
  void sweep_if_stopped(BatchNumber batch, JobId from);
  std::int64_t backoff_ms(const Segment& segment, std::uint32_t attempt);
  stored::History history_of(JobId job, bool exists);

  Books& books_;
  std::mt19937_64 random_;
  std::map<BatchNumber, JobId> sweeps_;  // To the job that each goes on from.
};

}  // namespace drainq::producer
