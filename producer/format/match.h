// The further filters of `list`, `retry` and `cancel`, for flags and query parameters alike.
#pragma once

#include <drainq/client.pb.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace drainq::format {

struct MatchField {
  std::string_view name;
  std::string_view value;  // What the help calls it.
  std::string_view help;
};

inline constexpr std::array match_fields{
    MatchField{"cause", "ID", "Only those whose last error has this cause; see `drainq failures`"},
    MatchField{"error", "TEXT", "Only those whose last error contains this"},
    MatchField{"payload", "TEXT", "Only those whose payload contains this"},
    MatchField{"tenant", "KEY", "Only this tenant's"},
    MatchField{"group", "KEY", "Only this group's"},
    MatchField{"consumer", "NAME", "Only those that run, or last ran, on this consumer"},
    MatchField{"release", "NAME", "Only those that run, or last ran, on this release"}};

// `name` is one of those. Throws UsageError.
void set_match(wire::Select& select, std::string_view name, std::string_view text);

// Twelve hexadecimal digits.
std::string cause_id(std::uint64_t cause);

}  // namespace drainq::format
