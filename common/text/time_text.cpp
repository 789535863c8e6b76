#include "common/text/time_text.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq {
namespace {

namespace chrono = std::chrono;
using chrono::milliseconds;

constexpr std::array<std::pair<std::string_view, milliseconds>, 6> duration_units{{
    {"", chrono::seconds{1}},
    {"ms", milliseconds{1}},
    {"s", chrono::seconds{1}},
    {"m", chrono::minutes{1}},
    {"h", chrono::hours{1}},
    {"d", chrono::days{1}},
}};

// Whether `text` has a digit where `shape` has a 0, and is the same elsewhere.
bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char c, char wanted) {
    return wanted == '0' ? c >= '0' && c <= '9' : c == wanted;
  });
}

int number_at(std::string_view digits, std::size_t at, std::size_t length = 2) {
  int value = 0;
  std::from_chars(digits.data() + at, digits.data() + at + length, value);
  return value;
}

std::optional<chrono::minutes> read_offset(std::string_view text) {
  if (text == "Z" || text == "z") return chrono::minutes{0};
  if (!has_shape(text, "+00:00") && !has_shape(text, "-00:00")) return std::nullopt;
  const int hour = number_at(text, 1);
  const int minute = number_at(text, 4);
  if (hour > 23 || minute > 59) return std::nullopt;
  return chrono::minutes{((hour * 60) + minute) * (text[0] == '-' ? -1 : 1)};
}

std::optional<milliseconds> read_time(std::string_view text) {
  if (text.size() < 20 || !has_shape(text.substr(0, 10), "0000-00-00") ||
      text.find_first_of("Tt ") != 10 || !has_shape(text.substr(11, 8), "00:00:00")) {
    return std::nullopt;
  }
  const auto date = chrono::year{number_at(text, 0, 4)} / number_at(text, 5) / number_at(text, 8);
  const int hour = number_at(text, 11);
  const int minute = number_at(text, 14);
  const int second = number_at(text, 17);
  if (!date.ok() || hour > 23 || minute > 59 || second > 60) return std::nullopt;

  text.remove_prefix(19);
  milliseconds fraction{0};
  if (text.starts_with('.')) {
    const auto end = std::min(text.find_first_not_of("0123456789", 1), text.size());
    if (end == 1) return std::nullopt;
    fraction = milliseconds{number_at(std::string{text.substr(1, end - 1)} + "00", 0, 3)};
    text.remove_prefix(end);
  }
  const auto offset = read_offset(text);
  if (!offset) return std::nullopt;
  return chrono::sys_days{date}.time_since_epoch() + chrono::hours{hour} + chrono::minutes{minute} +
         chrono::seconds{second} + fraction - *offset;
}

}  // namespace

milliseconds parse_duration(std::string_view text) {
  const auto number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto unit = std::ranges::find(duration_units, text.substr(number.size()),
                                      &decltype(duration_units)::value_type::first);
  double count = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), count);
  if (error != std::errc{} || end != number.data() + number.size() ||
      unit == duration_units.end()) {
    throw UsageError(fmt::format("'{}' is not a duration: write it like 500ms, 30s, 5m, 2h or 7d",
                                 printable(text, limits::preview_bytes)));
  }
  const chrono::duration<double, std::milli> exact = count * unit->second;
  if (exact > limits::duration) {
    throw UsageError(fmt::format("the duration '{}' is too long: the most is {}d",
                                 printable(text, limits::preview_bytes),
                                 limits::duration / chrono::days{1}));
  }
  // Zero often means "none", so nothing else is rounded to it.
  return std::max(chrono::round<milliseconds>(exact), milliseconds{count > 0 ? 1 : 0});
}

std::string format_duration(milliseconds duration) {
  const auto ms = std::max<std::int64_t>(duration.count(), 0);
  const auto in = [ms](std::int64_t unit) { return (ms / unit) + (ms % unit >= unit / 2 ? 1 : 0); };
  if (ms < 1000) return fmt::format("{}ms", ms);
  if (const auto tenths = in(100); tenths < 600) {
    if (tenths % 10 == 0) return fmt::format("{}s", tenths / 10);
    return fmt::format("{}.{}s", tenths / 10, tenths % 10);
  }
  if (const auto s = in(1000); s < 3600) return fmt::format("{}m{:02}s", s / 60, s % 60);
  if (const auto m = in(60'000); m < 1440) return fmt::format("{}h{:02}m", m / 60, m % 60);
  const auto h = in(3'600'000);
  return fmt::format("{}d{:02}h", h / 24, h % 24);
}

std::int64_t parse_time(std::string_view text) {
  if (const auto time = read_time(text)) return time->count();
  throw UsageError(
      fmt::format("'{}' is not an RFC 3339 time: write it like 2030-01-31T09:00:00Z or "
                  "2030-01-31T09:00:00+01:00",
                  printable(text, limits::preview_bytes)));
}

std::string format_time(std::int64_t unix_ms) {
  // RFC 3339 has the years 0000 to 9999 only.
  const chrono::sys_time<milliseconds> time{
      milliseconds{std::clamp<std::int64_t>(unix_ms, -62'167'219'200'000, 253'402'300'799'999)}};
  const auto day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date{day};
  const chrono::hh_mm_ss clock{time - day};
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                     clock.subseconds().count());
}

std::int64_t unix_ms_now() {
  return chrono::floor<milliseconds>(chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace drainq
