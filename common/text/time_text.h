#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace drainq {

// "500ms", "30s", "1.5m", "1h30m", "7 days", or a bare number of seconds. Throws UsageError.
std::chrono::milliseconds parse_duration(std::string_view text);

// For people, and rounded: "250ms", "4.2s", "3m05s", "2h10m".
std::string format_duration(std::chrono::milliseconds duration);

// RFC 3339 to milliseconds since the Unix epoch. The seconds may be left out, and the offset may be
// "+0100" or "UTC". Throws UsageError.
std::int64_t parse_time(std::string_view text);

// The same, but a date or a time with no offset is in this machine's time zone.
std::int64_t parse_local_time(std::string_view text);

// RFC 3339 in UTC, with milliseconds.
std::string format_time(std::int64_t unix_ms);

std::int64_t unix_ms_now();

}  // namespace drainq
