#pragma once

#include <filesystem>

#include "producer/cli/output/console.h"
#include "producer/client/connection.h"

namespace drainq::cli {

// `drainq backup`: copies the producer's store, of either kind, into a new SQLite store. The file
// appears whole and synced, or not at all. With "-" it goes to stdout, once it is complete.
void backup(client::Connection& connection, Console& console, const std::filesystem::path& file);

}  // namespace drainq::cli
