#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "producer/core/waiting/groups.h"
#include "producer/core/waiting/shares.h"
#include "producer/core/waiting/timers.h"

namespace drainq::producer {

// The way into this folder: the waiting jobs. Each is in one place, and none in memory:
//
//   grouped ──────► blocked ──────► delayed ──────► ready
//   (behind the     (by its         (until it       (in a lane of its priority and tenant)
//    holder)         prerequisites)  is due)
class Backlog {
 public:
  Backlog(Ledger& ledger, Meta& meta, Queues& queues, Chunks& chunks)
      : ledger_(ledger),
        meta_(meta),
        queues_(queues),
        chunks_(chunks),
        groups_(ledger, chunks),
        delays_(ledger, chunks, Timers::Kind::delay),
        expiries_(ledger, chunks, Timers::Kind::expiry),
        lanes_(ledger, queues),
        tenants_(ledger, meta, queues),
        shares_(ledger, meta, queues, lanes_, tenants_) {}

  void read_ahead(std::span<const Newcomer> newcomers);
  void read_ahead(std::span<const Job> jobs);  // Before they are admitted, scheduled or removed.

  // For a job that is new or reopened: it joins its group first.
  void admit(Job job);

  // For a job that holds its group, if it has one. It is ready from `since` on, but one with
  // prerequisites is blocked first, and its DependentSet is among the next newly_blocked().
  void schedule(Job job, std::int64_t since);
  std::vector<JobId> newly_blocked() { return std::exchange(newly_blocked_, {}); }
  void unblock(Job job);
  void block_again(Job job);  // One that is ready or delayed.

  std::vector<JobId> behind_holder(Job member) { return groups_.behind(member, SIZE_MAX); }
  bool group_is_empty(Job job) { return groups_.is_empty(job); }
  JobId dependent_holder(Job member) { return groups_.dependent_holder(member); }

  // Gives a waiting job another time to be ready from.
  void postpone_start(Job job, std::int64_t since);

  // These take a waiting job out, to run or to be cancelled.
  void start(Job job);
  void remove(Job job);

  // The job's tenant or its whole queue waits until then.
  void snooze(Job job, wire::Run::Scope scope, std::int64_t until);

  // Call it once for a new job. expired() gives those that still wait then, a few at a time.
  void watch_expiry(Job job);
  void forget_expiries(std::span<const Job> jobs);
  std::vector<Job> expired(const Budget& budget);

  Tenants& tenants() { return tenants_; }

  // Call it as a job becomes final, before its state says so.
  void finished(Job job);

  // One step of making those jobs ready whose time or whose turn in their group has come.
  void advance();
  // When there is next such work, on the queue clock.
  [[nodiscard]] std::int64_t next_due() const {
    return groups_.busy() ? lowest_number
                          : std::min({delays_.next(), expiries_.next(), tenants_.next()});
  }

  void read_ahead_upcoming(std::span<Queue* const> queues) { shares_.read_ahead_upcoming(queues); }
  std::vector<JobId> upcoming(Queue& queue, bool suspects, std::size_t most, const Budget& budget) {
    return shares_.upcoming(queue, suspects, most, budget);
  }

  void flush();

 private:
  // The lists that some jobs will join or leave.
  struct Visits {
    std::vector<IdLists::Visit> groups;
    std::vector<IdLists::Visit> lanes;
    std::vector<IdLists::Visit> shares;

    void add_lane(const std::string& queue, const wire::JobOptions& options, bool suspect,
                  JobId id);
  };

  void read_ahead(const Visits& visits);
  void put(Job job, Place place, std::int64_t since);
  void line_up(Job job, std::int64_t since);
  void yield_group(Job holder);
  void count(Job job, std::int64_t change);

  Ledger& ledger_;
  Meta& meta_;
  Queues& queues_;
  Chunks& chunks_;
  Groups groups_;
  Timers delays_;
  Timers expiries_;
  Lanes lanes_;
  Tenants tenants_;
  Shares shares_;
  std::vector<JobId> newly_blocked_;
};

}  // namespace drainq::producer
