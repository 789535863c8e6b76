#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <string>

// The system's time zones, from TZDIR or /usr/share/zoneinfo, as its files have them now.
namespace drainq::producer {

// `name` with the capitals of the zone that it means, if any. UTC's is empty.
std::string zone_spelling(const std::string& name);

// Takes such a spelling. Throws UsageError.
absl::TimeZone load_zone(const std::string& name);

// Changes within a few seconds when any zone's data changes, appears or goes. It is the same
// wherever the data is the same.
std::uint64_t zone_files_stamp();

}  // namespace drainq::producer
