#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "producer/core/jobs/chunks.h"
#include "producer/core/jobs/queues.h"

namespace drainq::producer {

// What one session holds.
struct Holding {
  std::map<LeaseToken, Lease*> leases;
  std::uint64_t jobs = 0;
  std::uint64_t suspects = 0;
  std::int64_t alone_until = 0;  // Until then its suspect is to have no new company.
};

// Jobs of one chunk and one queue, pushed to one session. Each one's state points here.
struct Lease {
  LeaseToken token{};
  stored::Lease record;
  Chunk& chunk;
  Queue& queue;
  Holding& holding;
  JobId first = UINT64_MAX;  // Its jobs lie between these.
  JobId last = 0;
  std::uint64_t jobs = 0;  // Still held.
  bool dirty = false;
  std::int64_t cleared_at = 0;  // If not 0, its suspect is innocent once it has lived until then.
  std::map<JobId, std::string> progress;

  [[nodiscard]] SessionId session() const { return SessionId{record.session()}; }

  // False unless it holds that job.
  [[nodiscard]] Job job(JobId id) const {
    const Job found{&chunk, id};
    return id >= first && id <= last && found.state().lease == this ? found : Job{};
  }
  [[nodiscard]] std::vector<Job> held() const;
};

// The running jobs: in memory, where the consumers' credit bounds them, and in the store.
// A lease that holds nothing any more stays valid until the next flush.
class Leases {
 public:
  Leases(Ledger& ledger, Queues& queues, Chunks& chunks);

  // A lease for jobs of the same chunk and queue as `like`.
  Lease& open(LeaseToken token, stored::Lease record, Job like);
  void hold(Lease& lease, Job job);
  void release(Job job);
  void mark_stopping(Job job);
  static void mark_report_deferred(Job job);

  Lease* find(std::uint64_t token);
  // The lease with `token`, if it is that session's.
  Lease* find(SessionId session, std::uint64_t token);
  [[nodiscard]] const Holding& holding(SessionId session) const;
  [[nodiscard]] std::uint64_t running_in(BatchNumber batch) const;  // A stored one.
  void count_running(Job job, std::int64_t change);
  [[nodiscard]] const std::map<LeaseToken, Lease>& all() const { return leases_; }

  void flush();

 private:
  void touch(Lease& lease);

  Ledger& ledger_;
  Queues& queues_;
  Chunks& chunks_;
  std::map<LeaseToken, Lease> leases_;
  std::map<SessionId, Holding> holdings_;
  std::map<BatchNumber, std::uint64_t> running_;
  std::vector<Lease*> dirty_;
};

}  // namespace drainq::producer
