#include "producer/core/schedules/cron.h"

#include <spdlog/fmt/fmt.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <span>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq::producer {
namespace {

constexpr int sunday = 7;

constexpr auto month_names =
    std::to_array<std::string_view>({"january", "february", "march", "april", "may", "june", "july",
                                     "august", "september", "october", "november", "december"});
constexpr auto weekday_names = std::to_array<std::string_view>(
    {"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"});

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> cron_shorthands{{
    {"@hourly", "0 * * * *"},
    {"@daily", "0 0 * * *"},
    {"@midnight", "0 0 * * *"},
    {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"},
    {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
}};

constexpr std::uint64_t bit_for(int value) { return std::uint64_t{1} << value; }

std::vector<std::string_view> cron_pieces(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const std::size_t end = text.find_first_of(separators);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::optional<int> cron_number(std::string_view text, int least, int most) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool whole = error == std::errc{} && end == text.data() + text.size();
  return whole && number >= least && number <= most ? std::optional{number} : std::nullopt;
}

struct CronField {
  std::string_view what;
  int least;
  int most;
  std::span<const std::string_view> names{};  // From `least` on.

  [[nodiscard]] int value(std::string_view text) const {
    if (const auto number = cron_number(text, least, most)) return *number;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if ((text.size() == 3 || text.size() == names[i].size()) &&
          strncasecmp(text.data(), names[i].data(), text.size()) == 0) {
        return least + static_cast<int>(i);
      }
    }
    throw UsageError{fmt::format("the {} is from {} to {}{}, not '{}'", what, least, most,
                                 names.empty() ? "" : ", or a name", printable(text))};
  }

  [[nodiscard]] int step(std::string_view text) const {
    if (const auto number = cron_number(text, 1, most + 1)) return *number;
    throw UsageError{fmt::format(
        "a step of the {} is from 1 to {}, not '{}'; for a longer interval, use `every`", what,
        most + 1, printable(text))};
  }

  [[nodiscard]] std::uint64_t read(std::string_view list) const {
    std::uint64_t bits = 0;
    for (const std::string_view item : cron_pieces(list, ",")) {
      const std::size_t slash = item.find('/');
      const bool stepped = slash != std::string_view::npos;
      const std::string_view range = item.substr(0, slash);
      int from = least;
      int to = most;
      if (const std::size_t dash = range.find('-'); dash != std::string_view::npos) {
        from = value(range.substr(0, dash));
        to = value(range.substr(dash + 1));
        if (most == sunday && to == 0 && from > 0) to = sunday;
      } else if (range != "*") {
        from = value(range);
        if (!stepped) to = from;
      }
      if (from > to) {
        throw UsageError{fmt::format("the range {} runs backwards: write it as two", range)};
      }
      const int by = stepped ? step(item.substr(slash + 1)) : 1;
      for (int each = from; each <= to; each += by) bits |= bit_for(each);
    }
    return bits;
  }
};

}  // namespace

Cron::Cron(std::string_view expression) {
  try {
    read(trim(expression));
  } catch (const UsageError& error) {
    throw UsageError{fmt::format("the cron expression '{}' is not valid: {}",
                                 printable(expression, limits::preview_bytes), error.what())};
  }
}

void Cron::read(std::string_view expression) {
  if (expression.size() > limits::key_bytes) throw UsageError{"it is longer than 1 KiB"};
  if (expression.starts_with('@')) {
    const auto* const found = std::ranges::find_if(
        cron_shorthands, [&](const auto& each) { return each.first == expression; });
    if (found == cron_shorthands.end()) {
      throw UsageError{"the short forms are @hourly, @daily, @weekly, @monthly and @yearly"};
    }
    expression = found->second;
  }
  auto fields = cron_pieces(expression, " \t");
  std::erase(fields, std::string_view{});
  if (fields.size() != 5) {
    throw UsageError{fmt::format(
        "it needs five fields (minute, hour, day of the month, month, day of the week), and has {}",
        fields.size())};
  }
  minutes_ = CronField{"minute", 0, 59}.read(fields[0]);
  hours_ = CronField{"hour", 0, 23}.read(fields[1]);
  days_ = CronField{"day of the month", 1, 31}.read(fields[2]);
  months_ = CronField{"month", 1, 12, month_names}.read(fields[3]);
  weekdays_ = CronField{"day of the week", 0, sunday, weekday_names}.read(fields[4]);
  if ((weekdays_ & bit_for(0)) != 0) weekdays_ |= bit_for(sunday);
  either_day_ = !fields[2].starts_with('*') && !fields[4].starts_with('*');
  fixed_time_ = fields[0].find('*') == std::string_view::npos &&
                fields[1].find('*') == std::string_view::npos;

  // A date that a leap year has falls on every day of the week sooner or later.
  constexpr cctz::year_t leap_year = 2000;
  for (int month = 1; month <= 12; ++month) {
    if ((months_ & bit_for(month)) == 0) continue;
    if (either_day_ ||
        cctz::civil_day{leap_year, month, std::countr_zero(days_)}.month() == month) {
      return;
    }
  }
  throw UsageError{"it would never fire, since none of its months has such a day"};
}

bool Cron::matches(cctz::civil_day day) const {
  const bool of_month = (days_ & bit_for(day.day())) != 0;
  const bool of_week = (weekdays_ & bit_for(static_cast<int>(cctz::get_weekday(day)) + 1)) != 0;
  return either_day_ ? of_month || of_week : of_month && of_week;
}

std::optional<cctz::civil_minute> Cron::first(cctz::civil_minute from,
                                              cctz::year_t last_year) const {
  while (from.year() <= last_year) {
    const cctz::civil_day day{from};
    const std::uint64_t hours_left = hours_ >> from.hour();
    const std::uint64_t minutes_left = minutes_ >> from.minute();
    if ((months_ & bit_for(from.month())) == 0) {
      from = cctz::civil_month{from} + 1;
    } else if (hours_left == 0 || !matches(day)) {
      from = day + 1;
    } else if ((hours_left & 1U) == 0 || minutes_left == 0) {
      from = cctz::civil_hour{from} + std::max(std::countr_zero(hours_left), 1);
    } else {
      return from + std::countr_zero(minutes_left);
    }
  }
  return std::nullopt;
}

}  // namespace drainq::producer
