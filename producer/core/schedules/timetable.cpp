#include "producer/core/schedules/timetable.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>

#include "common/limits.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq::producer {
namespace {

using Lookup = cctz::time_zone::civil_lookup;

// cctz would also take a path, or "localtime", which differs between producers.
bool is_zone_name(std::string_view name) {
  const auto capital = [](char c) { return c >= 'A' && c <= 'Z'; };
  return name.size() <= limits::name_bytes && capital(name.front()) &&
         std::ranges::all_of(name, [&](char c) {
           return capital(c) || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') ||
                  std::string_view{"/_+-"}.find(c) != std::string_view::npos;
         });
}

cctz::time_zone zone_named(const std::string& name) {
  cctz::time_zone zone = cctz::utc_time_zone();
  if (name.empty() || (is_zone_name(name) && cctz::load_time_zone(name, &zone))) return zone;
  throw UsageError{
      fmt::format("the time zone '{}' is unknown: give an IANA name such as Europe/Berlin, and see "
                  "that the package tzdata is installed",
                  printable(name, limits::name_bytes))};
}

cctz::time_point<cctz::seconds> second_of(std::int64_t unix_ms) {
  return std::chrono::floor<cctz::seconds>(
      cctz::time_point<std::chrono::milliseconds>{std::chrono::milliseconds{unix_ms}});
}

}  // namespace

Timetable::Timetable(const wire::ScheduleSpec& spec, std::int64_t anchor)
    : zone_(zone_named(spec.tz())), anchor_(anchor) {
  constexpr std::uint64_t shortest_ms = 100;
  if (spec.has_cron()) {
    cron_.emplace(spec.cron());
  } else if (!spec.has_every_ms()) {
    throw UsageError{"say when it runs, with either cron or every"};
  } else if (spec.every_ms() < shortest_ms ||
             spec.every_ms() > static_cast<std::uint64_t>(limits::duration.count())) {
    throw UsageError{"every must be from 100ms to 36500d"};
  } else if (zone_ != cctz::utc_time_zone()) {
    throw UsageError{"a time zone goes only with cron"};
  }
  every_ = static_cast<std::int64_t>(spec.every_ms());
}

// Where clocks change, a fixed time comes once: at the end of a skipped hour, or on the first pass
// of a repeated one. Any other comes whenever the clocks show it.
std::optional<Timetable::Instant> Timetable::search(cctz::civil_minute from, Instant past) const {
  // The longest wait for the 29th of February on one day of the week.
  const cctz::year_t last_year = from.year() + 40;
  for (auto match = cron_->first(from, last_year); match;
       match = cron_->first(*match + 1, last_year)) {
    const Lookup found = zone_.lookup(*match);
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
    const Instant past = second_of(time);
    const cctz::civil_second shown = cctz::convert(past, zone_);
    auto found = search(cctz::civil_minute{shown} + 1, past);
    if (const Lookup now = zone_.lookup(shown); now.kind == Lookup::REPEATED && past < now.trans) {
      // The clocks are about to go back, and show earlier times again.
      const auto again =
          search(cctz::civil_minute{cctz::convert(now.trans, zone_)}, now.trans - cctz::seconds{1});
      if (again && (!found || *again < *found)) found = again;
    }
    if (found) next = found->time_since_epoch().count() * 1000;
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
  return cctz::format(
      zone_ == cctz::utc_time_zone() ? "%E4Y-%m-%dT%H:%M:%E*SZ" : "%E4Y-%m-%dT%H:%M:%E*S%Ez",
      cctz::time_point<std::chrono::milliseconds>{std::chrono::milliseconds{time}}, zone_);
}

}  // namespace drainq::producer
