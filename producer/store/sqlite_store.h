#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "producer/store/store.h"

namespace drainq::producer {

inline constexpr std::string_view sqlite_file_name = "drainq.db";

// Opens `file`, and creates it if it is missing. Tests name a `vfs` to fake the disk.
std::unique_ptr<Store> open_sqlite(const std::filesystem::path& file, const std::string& vfs = {});

// For the store in a data folder. It creates the folder (mode 0700) and locks it for as long as the
// opener lives. Throws UsageError if the folder is in use or cannot be made.
StoreOpener sqlite_opener(const std::filesystem::path& folder);

}  // namespace drainq::producer
