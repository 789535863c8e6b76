#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "producer/store/store.h"

namespace drainq::producer {

inline constexpr std::string_view sqlite_file_name = "drainq.db";

// Opens `file`, and creates it if it is missing. Tests name a `vfs` to fake the disk.
std::unique_ptr<Store> open_sqlite(const std::filesystem::path& file, const std::string& vfs = {});

// A new store in `file`, which is empty or missing. It has no log and syncs nothing: it is for
// filling once, and is worthless after a failure.
std::unique_ptr<Store> create_sqlite_copy(const std::filesystem::path& file,
                                          std::uint32_t format = store_format);

// For the store in a data folder. It creates the folder (mode 0700) and locks it for as long as the
// opener lives. Throws UsageError if the folder is in use or cannot be made.
StoreOpener sqlite_opener(const std::filesystem::path& folder);

// The store in a data folder, for reading: it keeps its format. The folder is locked meanwhile.
std::unique_ptr<Store> read_sqlite(const std::filesystem::path& folder);

// Notes that the folder's jobs now live elsewhere. Both functions above then refuse it.
void mark_migrated(const std::filesystem::path& folder);

// Makes an empty, private file unless there is one. Returns false, with errno set, if that fails.
bool touch_path(const std::filesystem::path& file);

// Syncs a file, or a folder's entries. Throws std::system_error.
void sync_path(const std::filesystem::path& path);

}  // namespace drainq::producer
