// Values that a flag and a query parameter spell alike. These throw UsageError.
#pragma once

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::format {

// Jobs a second, from "5", "0.5/s", "30/min" or "100/15m".
inline double parse_rate(std::string_view text) {
  const auto refusal = [&] {
    return UsageError(fmt::format("'{}' is not a rate above 0, such as 5/s, 30/min or 100/15m",
                                  printable(text, limits::preview_bytes)));
  };
  const auto slash = text.find('/');
  std::string period{slash == std::string_view::npos ? "s" : trim(text.substr(slash + 1))};
  if (period.find_first_not_of("0123456789.") == 0) period.insert(0, "1");
  double jobs = read_number<double>(trim(text.substr(0, slash))).value_or(0);
  try {
    jobs /= std::chrono::duration<double>{parse_duration(period)}.count();
  } catch (const UsageError&) {
    throw refusal();
  }
  if (!std::isfinite(jobs) || jobs <= 0) throw refusal();
  return jobs;
}

// A time, a date or a duration before now, as milliseconds since the Unix epoch. One with no offset
// is in this machine's time zone.
inline std::int64_t parse_moment(std::string_view text) {
  if (text.find_first_of("-:") != std::string_view::npos) return parse_local_time(text);
  if (text.ends_with(" ago")) text.remove_suffix(4);
  return unix_ms_now() - parse_duration(text).count();
}

}  // namespace drainq::format
