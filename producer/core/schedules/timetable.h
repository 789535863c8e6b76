#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>

#include "drainq/client.pb.h"
#include "producer/core/schedules/cron.h"

namespace drainq::producer {

// Gives the timing and the zone the form in which they are stored: what a cron expression says with
// CRON_TZ= or @every moves to its own field. Throws UsageError.
void normalize_timing(wire::ScheduleSpec& spec);

// The times of a schedule, in milliseconds since the Unix epoch.
class Timetable {
 public:
  // Intervals count from `anchor`. Throws UsageError.
  Timetable(const wire::ScheduleSpec& spec, std::int64_t anchor);

  // The first time after `time`, or 0 if there is none.
  [[nodiscard]] std::int64_t after(std::int64_t time) const;

  // The same, but it throws UsageError in place of giving 0.
  [[nodiscard]] std::int64_t require_after(std::int64_t time) const;

  // The last time before `time`. `known` is one of those before it.
  [[nodiscard]] std::int64_t before(std::int64_t time, std::int64_t known) const;

  // RFC 3339, as the zone's clocks show it.
  [[nodiscard]] std::string text(std::int64_t time) const;

 private:
  [[nodiscard]] std::optional<absl::Time> search(absl::CivilMinute from, absl::Time past) const;

  std::optional<Cron> cron_;
  absl::TimeZone zone_;
  std::int64_t every_ = 0;
  std::int64_t anchor_ = 0;
};

}  // namespace drainq::producer
