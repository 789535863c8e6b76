#pragma once

#include <filesystem>

#include "producer/client/connection.h"

namespace drainq::cli {

// `drainq backup`: copies the producer's store, of either kind, into a new SQLite store. The file
// appears whole and synced, or not at all.
void backup(client::Connection& connection, const std::filesystem::path& file);

}  // namespace drainq::cli
