#pragma once

#include <drainq/client.pb.h>

#include <cstdint>
#include <string_view>

#include "producer/cli/output/console.h"
#include "producer/client/connection.h"

namespace drainq::cli {

// `drainq list`, `retry` and `cancel`. `confirmed` is --yes.
int select_jobs(client::Connection& connection, Console& console, const wire::Select& selection,
                bool confirmed, bool json);

// `drainq pause`, `resume` and `limit`.
int configure(client::Connection& connection, Console& console, const wire::Configure& change,
              bool json);

// These throw UsageError.
wire::State parse_state(std::string_view text);
double parse_rate(std::string_view text);          // "5/s", "0.5/s", "30/m", "100/h", "5".
std::int64_t parse_moment(std::string_view text);  // A time, or a duration before now.

}  // namespace drainq::cli
