#pragma once

#include <cctz/time_zone.h>

#include <cstdint>
#include <optional>
#include <string>

#include "drainq/client.pb.h"
#include "producer/core/schedules/cron.h"

namespace drainq::producer {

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
  using Instant = cctz::time_point<cctz::seconds>;

  [[nodiscard]] std::optional<Instant> search(cctz::civil_minute from, Instant past) const;

  std::optional<Cron> cron_;
  cctz::time_zone zone_;
  std::int64_t every_ = 0;
  std::int64_t anchor_ = 0;
};

}  // namespace drainq::producer
