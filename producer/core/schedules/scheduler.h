#pragma once

#include <chrono>
#include <cstdint>

#include "producer/core/intake/submit.h"
#include "producer/core/schedules/schedule_rows.h"
#include "producer/core/schedules/timetable.h"

namespace drainq::producer {

// Makes the jobs of schedules. A job and the schedule's move to its next time are in one commit,
// which is why each time has exactly one.
class Scheduler : public UsesParts {
 public:
  Scheduler(Parts& parts, Intake& intake, ScheduleRows& rows)
      : UsesParts(parts), intake_(intake), rows_(rows) {}

  // One step of serving the schedules that are due.
  void advance();

  // Tells schedules of their jobs that this turn has ended.
  void note_endings();

  // Makes a job now, unless a request with this `once` has. Throws UsageError.
  JobId run(Schedule& schedule, std::uint64_t once);

  // Stores a schedule whose times were changed from outside.
  void put(Schedule& schedule);

  [[nodiscard]] std::chrono::milliseconds next_timeout() const;

 private:
  void watch_clock();
  void rewind();
  void follow_zones();
  void serve(Schedule& schedule, const Budget& budget);
  void pass_over_missed(Schedule& schedule, const Timetable& timetable);
  void take_time(Schedule& schedule, std::int64_t time);
  JobId submit(Schedule& schedule, std::int64_t time, std::uint64_t once = 0);
  Job unfinished_job(const Schedule& schedule);
  void note_ending(stored::Schedule& state, Job job, OutcomeReader& reader);

  Intake& intake_;
  ScheduleRows& rows_;
  std::int64_t seen_at_ = 0;        // The wall clock in the last turn.
  std::int64_t missed_before_ = 0;  // Earlier times went by unseen, or too long ago.
  std::size_t burst_turns_ = 0;
};

}  // namespace drainq::producer
