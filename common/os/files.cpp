#include "common/os/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "common/limits.h"
#include "drainq/error.h"

namespace drainq {

std::string read_file(const std::filesystem::path& file, std::size_t most_bytes) {
  std::ifstream stream{file, std::ios::binary};
  std::string text;
  for (std::array<char, 16 * limits::kib> block{}; stream && text.size() < most_bytes;) {
    const std::size_t wanted = std::min(block.size(), most_bytes - text.size());
    stream.read(block.data(), static_cast<std::streamsize>(wanted));
    text.append(block.data(), static_cast<std::size_t>(stream.gcount()));
  }
  if (!stream.is_open() || stream.bad()) throw UsageError(std::generic_category().message(errno));
  return text;
}

std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder) {
  std::error_code ignored;
  return list_folder(folder, ignored);
}

std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder,
                                               std::error_code& error) {
  std::vector<std::filesystem::path> paths;
  for (std::filesystem::directory_iterator entry{folder, error}, end; !error && entry != end;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace drainq
