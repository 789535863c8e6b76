#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "producer/core/parts.h"
#include "producer/core/schedules/schedule_rows.h"

namespace drainq::producer {

// Deletes queues and batches. Each turn it cancels the next few of their jobs, and purges those in
// the same commit, so it needs no room on a full disk. Only the order is stored, since every step
// can be taken again.
class Deletions : public UsesParts {
 public:
  Deletions(Parts& parts, ScheduleRows& schedules);

  // A turn cancels before it dispatches, and purges after its answers, so that those who wait learn
  // of the cancel. With `must_find`, it reads on until it has found jobs, whatever that costs.
  void cancel_step(bool must_find = false);
  // With `unsettled`, dependents or schedules may not know yet that a job has succeeded.
  void purge_step(bool unsettled);
  [[nodiscard]] bool busy() const;

 private:
  // It passes over the jobs until a pass has left none, and then removes what else there is.
  struct Order {
    stored::Deletion record;
    JobId next = 1;            // Of this pass; 0 at its end.
    std::vector<JobId> found;  // In this turn.
    bool left_some = false;
    bool flushed = false;      // A commit has followed the purge of its last job.
    bool awaits_runs = false;  // The next pass begins when those that were stopped have ended.
    std::optional<Key> next_batch = Key{{}, lowest_number};
  };

  Progress answer(const wire::Delete& request, wire::Deletion& out, Call& call);
  bool take(const wire::Delete& request, std::string& schedule_cursor, wire::Deletion& out);
  void mark(const stored::Deletion& record, bool deleting);
  const Order* find(const wire::Delete& request);
  bool check_schedules(const std::string& queue, std::string& cursor);
  wire::Counts counts(const stored::Deletion& record);
  void cancel(Order& order, bool must_find);
  void cancel_in(Order& order, Chunk& chunk);
  void purge_found(Order& order, bool unsettled);
  // These return whether they have finished.
  bool finish(Order& order, const Budget& budget);
  bool purge_batches(Order& order, const Budget& budget);
  bool forget_settings(const std::string& name);

  Purge& purge_ = parts_.purge;
  ScheduleRows& schedules_;
  std::map<std::int64_t, Order> orders_;
};

}  // namespace drainq::producer
