#include "producer/core/schedules/timetable.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <string_view>

#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "drainq/error.h"
#include "producer/core/schedules/zones.h"

namespace drainq::producer {
namespace {

using Lookup = absl::TimeZone::TimeInfo;

// Text that is copied from a page may have no-break, figure or thin spaces, or ones of no width.
std::string with_plain_spaces(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\u00a0", " "},
                                    {"\u2002", " "},
                                    {"\u2003", " "},
                                    {"\u2007", " "},
                                    {"\u2009", " "},
                                    {"\u202f", " "},
                                    {"\u3000", " "},
                                    {"\u200b", ""},
                                    {"\ufeff", ""}});
}

}  // namespace

void normalize_timing(wire::ScheduleSpec& spec) {
  const bool has_zone = !spec.tz().empty();
  spec.set_tz(zone_spelling(spec.tz()));
  if (!spec.has_cron()) return;
  spec.set_cron(with_plain_spaces(spec.cron()));

  std::string cron{trim(spec.cron())};
  if (cron.starts_with("CRON_TZ=") || cron.starts_with("TZ=")) {
    const std::size_t start = cron.find('=') + 1;
    const std::size_t end = std::min(cron.find_first_of(" \t\r\n"), cron.size());
    const std::string zone = zone_spelling(cron.substr(start, end - start));
    if (has_zone && zone != spec.tz()) {
      throw UsageError{fmt::format("tz and {} name different time zones: give only one of them",
                                   printable(cron.substr(0, end), limits::name_bytes))};
    }
    cron = std::string{trim(std::string_view{cron}.substr(end))};
    spec.set_tz(zone);
    spec.set_cron(cron);
  }
  if (const std::string every = "@every "; absl::StartsWithIgnoreCase(cron, every)) {
    spec.set_every_ms(parse_duration(cron.substr(every.size())).count());
  }
}

Timetable::Timetable(const wire::ScheduleSpec& spec, std::int64_t anchor) : anchor_(anchor) {
  wire::ScheduleSpec timing;  // Without the payload, which may be large.
  if (spec.has_cron()) timing.set_cron(spec.cron());
  if (spec.has_every_ms()) timing.set_every_ms(spec.every_ms());
  timing.set_tz(spec.tz());
  normalize_timing(timing);

  zone_ = load_zone(timing.tz());
  constexpr std::uint64_t shortest_ms = 100;
  if (timing.has_cron()) {
    cron_.emplace(timing.cron());
  } else if (!timing.has_every_ms()) {
    throw UsageError{"say when it runs, with either cron or every"};
  } else if (timing.every_ms() < shortest_ms ||
             timing.every_ms() > static_cast<std::uint64_t>(limits::duration.count())) {
    throw UsageError{"every must be from 100ms to 36500d"};
  } else if (!timing.tz().empty()) {
    throw UsageError{"a time zone goes only with cron: an interval is the same in any"};
  }
  every_ = static_cast<std::int64_t>(timing.every_ms());
}

// Where clocks change, a fixed time comes once: at the end of a skipped hour, or on the first pass
// of a repeated one. Any other comes whenever the clocks show it.
std::optional<absl::Time> Timetable::search(absl::CivilMinute from, absl::Time past) const {
  // The longest wait for the 29th of February on one day of the week.
  const absl::civil_year_t last_year = from.year() + 40;
  for (auto match = cron_->first(from, last_year); match;
       match = cron_->first(*match + 1, last_year)) {
    const Lookup found = zone_.At(*match);
    if (found.kind == Lookup::SKIPPED) {
      if (cron_->fixed_time()) return found.trans;
    } else if (found.pre > past) {
      return found.pre;
    } else if (found.post > past && !cron_->fixed_time()) {
      return found.post;
    }
  }
  return std::nullopt;
}

std::int64_t Timetable::after(std::int64_t time) const {
  std::int64_t next = 0;
  if (cron_) {
    const absl::Time past = absl::FromUnixMillis(time);
    const absl::CivilSecond shown = absl::ToCivilSecond(past, zone_);
    auto found = search(absl::CivilMinute{shown} + 1, past);
    if (const Lookup now = zone_.At(shown); now.kind == Lookup::REPEATED && past < now.trans) {
      // The clocks are about to go back, and show earlier times again.
      const auto again =
          search(absl::ToCivilMinute(now.trans, zone_), now.trans - absl::Seconds(1));
      if (again && (!found || *again < *found)) found = again;
    }
    if (found) next = absl::ToUnixMillis(*found);
  } else {
    next = time + every_ - ((((time - anchor_) % every_) + every_) % every_);
  }
  return next < limits::latest_time ? next : 0;
}

std::int64_t Timetable::require_after(std::int64_t time) const {
  if (const std::int64_t next = after(time)) return next;
  throw UsageError{"it would never fire: the clocks of its time zone show none of its times"};
}

std::int64_t Timetable::before(std::int64_t time, std::int64_t known) const {
  // No time lies after `bound` and before `time`. Steps back double, up to half of what is left.
  std::int64_t bound = time - 1;
  for (std::int64_t step = cron_ ? 60'000 : every_; known < bound;) {
    const std::int64_t probe = std::max(bound - step, known + ((bound - known) / 2));
    if (const std::int64_t next = after(probe); next != 0 && next < time) {
      known = next;
      if (const std::int64_t later = after(known); later == 0 || later >= time) break;
    } else {
      bound = probe;
      step = std::min(2 * step, limits::latest_time);
    }
  }
  return known;
}

std::string Timetable::text(std::int64_t time) const {
  return absl::FormatTime(
      zone_ == absl::UTCTimeZone() ? "%E4Y-%m-%dT%H:%M:%E*SZ" : "%E4Y-%m-%dT%H:%M:%E*S%Ez",
      absl::FromUnixMillis(time), zone_);
}

}  // namespace drainq::producer
