// The filters and the rules of `list`, `retry` and `cancel`, for the CLI and for HTTP alike.
#pragma once

#include <drainq/client.pb.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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

// Throws UsageError for a state that a retry or a cancel cannot take, and for a wide cancel unless
// it is `meant`: confirmed, or of named jobs. `confirmation` names the flags to add.
void check_change(const wire::Select& select, bool meant, std::string_view confirmation);

// Puts the jobs that are named in the order in which to take them, each once.
void put_in_order(std::vector<std::uint64_t>& jobs, const wire::Select& select);

// Makes `select` the step after this one.
inline void pass_step(wire::Select& select, const wire::Selected& step) {
  select.set_cursor(step.cursor());
  select.set_last_job(step.last_job());
}

}  // namespace drainq::format
