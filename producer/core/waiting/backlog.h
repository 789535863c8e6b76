#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "producer/core/jobs/queues.h"
#include "producer/core/jobs/segments.h"
#include "producer/core/ledger/meta.h"

namespace drainq::producer {

// Consecutive waiting jobs of one segment.
struct Span {
  JobId first = 0;
  JobId last = 0;
  bool history = false;  // Then it is one job, with a row in `histories`.
  bool suspect = false;
  std::int64_t since = 0;  // When it could first have run.

  [[nodiscard]] std::uint64_t size() const { return last - first + 1; }
  [[nodiscard]] Span cut(JobId from, JobId to) const { return {from, to, history, suspect, since}; }
};

// The waiting jobs. Each is in exactly one of four tables, and none is in memory:
//
//   job_groups ──► delayed ──► ready, or suspects
//   (behind the    (until      (by priority, then by id)
//    holder)        it is due)
//
// The tables hold spans, so a thousand plain jobs cost one row.
class Backlog {
 public:
  Backlog(Ledger& ledger, Meta& meta, Queues& queues, Segments& segments)
      : ledger_(ledger), meta_(meta), queues_(queues), segments_(segments) {}

  // For jobs that are new or reopened: they join their group first.
  void admit(const Segment& segment, Span span);

  // For jobs that hold their group, if they have one. They are ready from `span.since` on.
  void schedule(const Segment& segment, const Span& span);

  // The job that held the segment's group is final: the next one takes its place.
  void release_group(const Segment& segment);

  // Moves one step's worth of delayed jobs that have come due.
  void promote_due();
  [[nodiscard]] std::int64_t next_due() const { return next_due_; }

  // The span that the queue would dispatch next from `ready` or `suspects`, which has one.
  Span front(Queue& queue, bool suspect);

  // Removes the jobs of `span`, which front() gave, up to `last`.
  void pop(const Segment& segment, const Span& span, JobId last);

  struct Removed {
    Span span;
    bool held_group = false;
  };

  // Removes whichever of these jobs are waiting.
  std::vector<Removed> remove(const Segment& segment, JobId first, JobId last);

  // Whether a waiting job is behind another of its group.
  bool behind_group(const Segment& segment, JobId job);

  // `since` of the job that has been ready for longest, among the highest priorities.
  std::optional<std::int64_t> oldest_ready(const Queue& queue);

 private:
  void insert(Table table, const std::string& name, const Segment& segment, const Span& span);
  void write(Table table, const std::string& name, const Span& span);
  void carve(Table table, const std::string& name, const Segment& segment, const Span& span,
             JobId first, JobId last);
  void count(Table table, const Segment& segment, std::int64_t change);

  Ledger& ledger_;
  Meta& meta_;
  Queues& queues_;
  Segments& segments_;
  std::int64_t next_due_ = lowest_number;  // No delayed job is due earlier.
};

}  // namespace drainq::producer
