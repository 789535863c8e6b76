#pragma once

#include <absl/time/civil_time.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace drainq::producer {

// Five fields as crontab(5) has them, on a calendar with no time zone.
class Cron {
 public:
  // Throws UsageError, also for dates that no year has.
  explicit Cron(std::string_view expression);

  // The first match from `from` on, unless its year is past `last_year`.
  [[nodiscard]] std::optional<absl::CivilMinute> first(absl::CivilMinute from,
                                                       absl::civil_year_t last_year) const;

  // Whether it names times of day, with no * in its hour or its minute.
  [[nodiscard]] bool fixed_time() const { return fixed_time_; }

 private:
  void read(std::string_view expression);
  void read_days(std::string_view list);
  void read_weekdays(std::string_view list);
  [[nodiscard]] bool matches(absl::CivilDay day) const;

  // A bit for each value.
  std::uint64_t minutes_ = 0;
  std::uint64_t hours_ = 0;
  std::uint64_t days_ = 0;  // The last of a month is also 32.
  std::uint64_t months_ = 0;
  // Sunday is 7. A byte each for any week, a month's first to fifth such day, and its last.
  std::uint64_t weekdays_ = 0;
  bool either_day_ = false;  // The day of the month or that of the week is enough.
  bool fixed_time_ = false;
};

}  // namespace drainq::producer
