// Phrases that several commands share.
#pragma once

#include <drainq/client.pb.h>

#include <string>
#include <string_view>

namespace drainq::cli {

// "8 succeeded, 1 failed", leaving out the states that no job is in.
std::string describe_counts(const wire::Counts& counts);

// Why jobs in `queue` wait, and what would move them.
std::string explain_blocker(wire::Blocker blocker, std::string_view queue);

// "paused, 2 at a time, 5/s", or empty.
std::string describe_limits(const wire::Queue& queue);

// The start of a payload, safe for a terminal.
std::string preview(std::string_view payload);

}  // namespace drainq::cli
