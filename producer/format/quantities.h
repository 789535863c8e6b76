// Values that a flag and a query parameter spell alike. These throw UsageError.
#pragma once

#include <cstdint>
#include <string_view>

namespace drainq::format {

// Jobs a second, from "5", "0.5/s", "30/min" or "100/15m".
double parse_rate(std::string_view text);

// A time, a date or a duration before now, as milliseconds since the Unix epoch. One with no offset
// is in this machine's time zone.
std::int64_t parse_moment(std::string_view text);

}  // namespace drainq::format
