#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "producer/core/jobs/queues.h"
#include "producer/core/jobs/segments.h"

namespace drainq::producer {

// What one session holds.
struct Holding {
  std::set<LeaseToken> leases;
  std::uint64_t jobs = 0;
  std::uint64_t suspects = 0;
};

// Consecutive jobs of one segment, pushed to one session.
struct Lease {
  enum Flag : std::uint8_t { held = 1, cancelled = 2, history = 4 };

  LeaseToken token{};
  stored::Lease record;
  SegmentPtr segment;
  Queue& queue;
  Holding& holding;
  std::uint64_t jobs = 0;  // Still held.
  bool dirty = false;
  std::map<JobId, std::string> progress;

  [[nodiscard]] SessionId session() const { return SessionId{record.session()}; }
  [[nodiscard]] JobId first() const { return record.first(); }
  [[nodiscard]] JobId end() const { return first() + record.flags().size(); }
  [[nodiscard]] bool has(JobId job, Flag flag) const {
    return job >= first() && job < end() && (record.flags()[job - first()] & flag) != 0;
  }
};

// The running jobs: in memory, where the consumers' credit bounds them, and in the store.
// A lease that holds nothing any more stays valid until the next flush.
class Leases {
 public:
  Leases(Ledger& ledger, Queues& queues, Segments& segments);

  Lease& add(LeaseToken token, stored::Lease record, SegmentPtr segment);
  void mark(Lease& lease, JobId job, Lease::Flag flag);
  void release(Lease& lease, JobId job);

  // The lease with `token`, if it is that session's.
  Lease* find(SessionId session, std::uint64_t token);
  Lease* holder_of(const Segment& segment, JobId job);
  std::vector<Lease*> of(const Segment& segment);
  std::vector<Lease*> of(SessionId session);
  [[nodiscard]] const Holding& holding(SessionId session) const;
  [[nodiscard]] const std::map<LeaseToken, Lease>& all() const { return leases_; }

  void flush();

 private:
  Lease& index(LeaseToken token, stored::Lease record, SegmentPtr segment);
  void touch(Lease& lease);

  Ledger& ledger_;
  Queues& queues_;
  std::map<LeaseToken, Lease> leases_;
  std::map<SessionId, Holding> holdings_;
  std::set<std::pair<JobId, LeaseToken>> by_segment_;
  std::vector<Lease*> dirty_;
};

}  // namespace drainq::producer
