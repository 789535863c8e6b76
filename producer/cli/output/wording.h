// Phrases that several commands share.
#pragma once

#include <drainq/client.pb.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace drainq::cli {

// "8 succeeded, 1 failed", leaving out the states that no job is in.
std::string describe_counts(const wire::Counts& counts);

// Why jobs in `queue` wait, and what would move them.
std::string explain_blocker(wire::Blocker blocker, std::string_view queue);

// "paused, 2 at a time, 5/s", or empty.
std::string describe_limits(const wire::Tenant& tenant);
std::string describe_limits(const wire::Queue& queue);

// "web-1", or "web-1 (v42)".
std::string describe_consumer(std::string_view name, std::string_view release);

// Its verdict, with the evidence.
std::string describe_release(const wire::Release& release);

// "4.2s", "3m05s".
std::string describe_ms(std::uint64_t milliseconds);
std::string describe_ago(std::int64_t unix_ms);

// The start of a payload, safe for a terminal.
std::string preview(std::string_view payload);

}  // namespace drainq::cli
