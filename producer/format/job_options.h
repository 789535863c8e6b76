#pragma once

#include <drainq/job.pb.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace drainq::client {

// As job records and HTTP queries spell them. Flags have a dash for the underscore.
inline constexpr std::array<std::string_view, 9> job_option_names = {
    "attempts", "backoff", "max_backoff",     "job_timeout", "priority",
    "delay",    "at",      "idempotency_key", "group"};

// Throws UsageError.
std::int64_t parse_whole_number(std::string_view text, std::int64_t least, std::int64_t most);

// Sets the option called `name` from what a user typed. Throws UsageError for an unknown name or a
// bad value, with the name in front.
void set_job_option(wire::JobOptions& options, std::string_view name, std::string_view text);

}  // namespace drainq::client
