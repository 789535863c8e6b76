#include "common/text/time_text.h"

#include <absl/time/time.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq {
namespace {

namespace chrono = std::chrono;
using chrono::milliseconds;

// The units, each with its spellings between spaces.
constexpr std::array<std::pair<std::string_view, milliseconds>, 6> duration_units{{
    {" ms msec msecs millisecond milliseconds ", milliseconds{1}},
    {" s S sec secs second seconds ", chrono::seconds{1}},
    {" m min mins minute minutes ", chrono::minutes{1}},  // M may be a month.
    {" h H hr hrs hour hours ", chrono::hours{1}},
    {" d D day days ", chrono::days{1}},
    {" w W week weeks ", chrono::weeks{1}},
}};

using ExactDuration = chrono::duration<double, std::milli>;

std::string_view take_front(std::string_view& text, std::size_t end) {
  const auto taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  return trim(taken);
}

std::optional<ExactDuration> read_duration(std::string_view text) {
  constexpr std::string_view digits = "0123456789.";
  const bool is_bare = text.find_first_not_of(digits) == std::string_view::npos;
  std::optional<ExactDuration> sum;
  // Each unit is smaller than the one before.
  for (auto before = milliseconds::max(); !text.empty();) {
    const auto number = take_front(text, text.find_first_not_of(digits));
    const auto word =
        fmt::format(" {} ", is_bare ? "s" : take_front(text, text.find_first_of(digits)));
    const auto* const unit = std::ranges::find_if(duration_units, [&](const auto& each) {
      return each.first.find(word) != std::string_view::npos;
    });
    const auto count = read_number<double>(number);
    if (!count || unit == duration_units.end() || std::ranges::count(word, ' ') != 2 ||
        unit->second >= before) {
      return std::nullopt;
    }
    before = unit->second;
    sum = sum.value_or(ExactDuration{}) + (*count * unit->second);
  }
  return sum;
}

// `offset` is the format of what follows the time of day.
std::optional<std::int64_t> read_time(std::string_view text, const std::string& offset,
                                      absl::TimeZone zone) {
  std::string spelled{trim(text)};
  constexpr std::size_t date_bytes = 10;
  if (spelled.size() == date_bytes) spelled += "T00:00";
  if (spelled.size() < date_bytes || spelled.find('\0') != std::string::npos) return std::nullopt;
  if (spelled[date_bytes] == ' ' || spelled[date_bytes] == 't') spelled[date_bytes] = 'T';
  if (spelled.ends_with('z')) spelled.back() = 'Z';
  if (spelled.ends_with("UTC")) spelled.replace(spelled.size() - 3, 3, "Z");
  for (const char* const format : {"%E4Y-%m-%dT%H:%M:%E*S", "%E4Y-%m-%dT%H:%M"}) {
    // Abseil also takes "infinite-future" and "infinite-past", whatever the format.
    absl::Time time;
    if (absl::ParseTime(format + offset, spelled, zone, &time, nullptr) &&
        time > absl::InfinitePast() && time < absl::InfiniteFuture()) {
      return absl::ToUnixMillis(time);
    }
  }
  return std::nullopt;
}

}  // namespace

milliseconds parse_duration(std::string_view text) {
  const auto exact = read_duration(trim(text));
  if (!exact) {
    throw UsageError(
        fmt::format("'{}' is not a duration: write it like 500ms, 30s, 5m, 1h30m or 7d",
                    printable(text, limits::preview_bytes)));
  }
  if (*exact > limits::duration) {
    throw UsageError(fmt::format("the duration '{}' is too long: the most is {}d",
                                 printable(text, limits::preview_bytes),
                                 limits::duration / chrono::days{1}));
  }
  // Zero often means "none", so nothing else is rounded to it.
  return std::max(chrono::round<milliseconds>(*exact), milliseconds{exact->count() > 0 ? 1 : 0});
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
  if (const auto time = read_time(text, " %Ez", absl::UTCTimeZone())) return *time;
  const bool lacks_offset = read_time(text, "", absl::UTCTimeZone()).has_value();
  throw UsageError(fmt::format(
      "'{}' is not an RFC 3339 time{}: write it like 2030-01-31T09:00:00Z or "
      "2030-01-31T09:00:00+01:00",
      printable(text, limits::preview_bytes), lacks_offset ? ", for it names no time zone" : ""));
}

std::int64_t parse_local_time(std::string_view text) {
  if (const auto time = read_time(text, "", absl::LocalTimeZone())) return *time;
  return parse_time(text);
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
