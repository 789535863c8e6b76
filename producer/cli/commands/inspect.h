#pragma once

#include <cstdint>
#include <string>

#include "producer/cli/output/console.h"
#include "producer/client/connection.h"

namespace drainq::cli {

// `drainq status`, of everything if `batch` is empty.
int status(client::Connection& connection, Console& console, const std::string& batch, bool json);

// `drainq show`.
int show(client::Connection& connection, Console& console, std::uint64_t id, bool json);

}  // namespace drainq::cli
