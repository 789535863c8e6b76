#include "producer/core/schedules/cron.h"

#include <absl/strings/ascii.h>
#include <spdlog/fmt/fmt.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq::producer {
namespace {

constexpr int sunday = 7;
constexpr int last_of_month = 32;
constexpr int last_week = 6;
constexpr int bits_for_week = 8;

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

std::optional<int> cron_number(std::string_view text, int least, int most) {
  const auto number = read_number<int>(text);
  return number >= least && number <= most ? number : std::nullopt;
}

// What to write in place of a value that only another scheduler takes.
std::string_view cron_cure(std::string_view text) {
  if (text == "?") return "; ? stands only for a whole day field, so write *";
  if (text == "H" || text.starts_with("H(") || text.find('~') != std::string_view::npos) {
    return "; no value is picked at random, so choose one";
  }
  if (text.ends_with('W')) {
    return "; for the nearest weekday, name each day that it may be and let the handler decide";
  }
  if (text == "L") {
    return "; L stands alone for the last day of the month, or as in friL for its last Friday";
  }
  return {};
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
    throw UsageError{fmt::format("the {} is from {} to {}{}, not '{}'{}", what, least, most,
                                 names.empty() ? "" : ", or a name", printable(text),
                                 cron_cure(text))};
  }

  [[nodiscard]] int step(std::string_view text) const {
    if (const auto number = cron_number(text, 1, most + 1)) return *number;
    throw UsageError{fmt::format(
        "a step of the {} is from 1 to {}, not '{}'; for a longer interval, use `every`", what,
        most + 1, printable(text))};
  }

  [[nodiscard]] std::uint64_t read(std::string_view list) const {
    std::uint64_t bits = 0;
    for (const std::string_view item : split(list, ",")) {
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
    const std::string word = absl::AsciiStrToLower(std::string{expression});
    const auto* const found =
        std::ranges::find_if(cron_shorthands, [&](const auto& each) { return each.first == word; });
    if (found == cron_shorthands.end()) {
      throw UsageError{
          "the short forms are @hourly, @daily, @weekly, @monthly, @yearly, and an interval such "
          "as @every 5m"};
    }
    expression = found->second;
  }
  auto fields = split(expression, " \t");
  std::erase(fields, std::string_view{});
  if (fields.size() != 5) {
    throw UsageError{fmt::format(
        "it needs five fields (minute, hour, day of the month, month, day of the week), and has "
        "{}{}",
        fields.size(),
        fields.size() < 5
            ? ""
            : "; leave out any seconds, year or command, and for less than a minute use `every`")};
  }
  if (fields[2] == "?" && absl::ascii_isdigit(fields[4].front())) {
    throw UsageError{
        "with ?, write days of the week by name, as in mon-fri or friL: Quartz and AWS count "
        "from 1 for Sunday, and cron from 0"};
  }
  if (fields[2] == "?") fields[2] = "*";
  if (fields[4] == "?") fields[4] = "*";
  minutes_ = CronField{"minute", 0, 59}.read(fields[0]);
  hours_ = CronField{"hour", 0, 23}.read(fields[1]);
  read_days(fields[2]);
  months_ = CronField{"month", 1, 12, month_names}.read(fields[3]);
  read_weekdays(fields[4]);
  either_day_ = !fields[2].starts_with('*') && !fields[4].starts_with('*');
  fixed_time_ = fields[0].find('*') == std::string_view::npos &&
                fields[1].find('*') == std::string_view::npos;

  // A date that a leap year has falls on every day of the week sooner or later.
  constexpr absl::civil_year_t leap_year = 2000;
  for (int month = 1; month <= 12; ++month) {
    if ((months_ & bit_for(month)) == 0) continue;
    if (either_day_ || (days_ & bit_for(last_of_month)) != 0 ||
        absl::CivilDay{leap_year, month, std::countr_zero(days_)}.month() == month) {
      return;
    }
  }
  throw UsageError{"it would never fire, since none of its months has such a day"};
}

void Cron::read_days(std::string_view list) {
  for (const std::string_view item : split(list, ",")) {
    days_ |= item == "L" || item == "l" ? bit_for(last_of_month)
                                        : CronField{"day of the month", 1, 31}.read(item);
  }
}

void Cron::read_weekdays(std::string_view list) {
  const CronField field{"day of the week", 0, sunday, weekday_names};
  for (const std::string_view item : split(list, ",")) {
    int week = 0;
    std::uint64_t bits = 0;
    if (const std::size_t mark = item.find('#'); mark != std::string_view::npos) {
      bits = bit_for(field.value(item.substr(0, mark)));
      week = CronField{"number after #", 1, 5}.value(item.substr(mark + 1));
    } else if (item.size() > 1 && (item.back() == 'L' || item.back() == 'l')) {
      bits = bit_for(field.value(item.substr(0, item.size() - 1)));
      week = last_week;
    } else {
      bits = field.read(item);
    }
    if ((bits & bit_for(0)) != 0) bits |= bit_for(sunday);
    weekdays_ |= bits << (bits_for_week * week);
  }
}

bool Cron::matches(absl::CivilDay day) const {
  const auto month_ends_within = [&](int days) { return (day + days).month() != day.month(); };
  const auto in_week = [&](int week) {
    const int weekday = static_cast<int>(absl::GetWeekday(day)) + 1;
    return (weekdays_ & bit_for((bits_for_week * week) + weekday)) != 0;
  };
  const bool of_month = (days_ & bit_for(day.day())) != 0 ||
                        ((days_ & bit_for(last_of_month)) != 0 && month_ends_within(1));
  const bool of_week =
      in_week(0) || in_week((day.day() + 6) / 7) || (in_week(last_week) && month_ends_within(7));
  return either_day_ ? of_month || of_week : of_month && of_week;
}

std::optional<absl::CivilMinute> Cron::first(absl::CivilMinute from,
                                             absl::civil_year_t last_year) const {
  while (from.year() <= last_year) {
    const absl::CivilDay day{from};
    const std::uint64_t hours_left = hours_ >> from.hour();
    const std::uint64_t minutes_left = minutes_ >> from.minute();
    if ((months_ & bit_for(from.month())) == 0) {
      from = absl::CivilMonth{from} + 1;
    } else if (hours_left == 0 || !matches(day)) {
      from = day + 1;
    } else if ((hours_left & 1U) == 0 || minutes_left == 0) {
      from = absl::CivilHour{from} + std::max(std::countr_zero(hours_left), 1);
    } else {
      return from + std::countr_zero(minutes_left);
    }
  }
  return std::nullopt;
}

}  // namespace drainq::producer
