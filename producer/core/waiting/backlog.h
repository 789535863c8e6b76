#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "producer/core/waiting/groups.h"
#include "producer/core/waiting/lanes.h"
#include "producer/core/waiting/timers.h"

namespace drainq::producer {

// The way into this folder: the waiting jobs. Each is in one place, and none in memory:
//
//   grouped ──────► delayed ──────► ready
//   (behind the     (until it       (in a lane)
//    holder)         is due)
class Backlog {
 public:
  // A job that is about to be made.
  struct Newcomer {
    const std::string* queue;
    const wire::JobOptions* options;
  };

  Backlog(Ledger& ledger, Meta& meta, Queues& queues, Chunks& chunks)
      : ledger_(ledger),
        meta_(meta),
        queues_(queues),
        chunks_(chunks),
        groups_(ledger, chunks),
        delays_(ledger, chunks, Timers::Kind::delay),
        lanes_(ledger, queues) {}

  void foresee(std::span<const Newcomer> newcomers);
  void foresee(std::span<const Job> jobs);  // Before they are admitted, scheduled or removed.

  // For a job that is new or reopened: it joins its group first.
  void admit(Job job);

  // For a job that holds its group, if it has one. It is ready from `since` on.
  void schedule(Job job, std::int64_t since);

  // Takes a waiting job out, to run or to be cancelled.
  void remove(Job job);

  // Call it as a job becomes final, before its state says so.
  void finished(Job job);

  // One step of making those jobs ready whose time or whose turn in their group has come.
  void advance();
  // When there is next such work, on the queue clock.
  [[nodiscard]] std::int64_t next_due() const {
    return groups_.busy() ? lowest_number : delays_.next();
  }

  std::vector<JobId> upcoming(Queue& queue, bool suspects, std::size_t most, const Budget& budget) {
    return lanes_.upcoming(queue, suspects, most, budget);
  }

  // For the upgrade: a job of format 1 that waits behind another, or with none, a group that is
  // held. `name` is its queue, NUL and its group.
  void restore_group(const std::string& name, Job behind, std::int64_t since);

  void flush();

 private:
  void count(Job job, std::int64_t change);

  Ledger& ledger_;
  Meta& meta_;
  Queues& queues_;
  Chunks& chunks_;
  Groups groups_;
  Timers delays_;
  Lanes lanes_;
};

}  // namespace drainq::producer
