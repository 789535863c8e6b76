// Reading what the system holds: files, folders and the environment.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

namespace drainq {

// The start of a file or pipe: ask for a byte more than you accept, to tell if it is too long.
// Throws UsageError with only the system's reason, such as "No such file or directory".
std::string read_file(const std::filesystem::path& file, std::size_t most_bytes);

// The paths in a folder, as far as it can be read.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder,
                                               std::error_code& error);

// An environment variable. Empty if it is unset.
std::string variable(const char* name);

}  // namespace drainq
