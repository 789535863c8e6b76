// Files, folders and the environment.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "common/os/descriptor.h"

namespace drainq {

// The start of a file or pipe: ask for a byte more than you accept, to tell if it is too long.
// Throws UsageError with only the system's reason, such as "No such file or directory".
std::string read_file(const std::filesystem::path& file, std::size_t most_bytes);

// The paths in a folder, as far as it can be read.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder,
                                               std::error_code& error);

// A new file that only this user may read, and that is removed with this object.
struct TemporaryFile {
  // Its path is `stem` and six more characters. Throws std::system_error.
  explicit TemporaryFile(const std::filesystem::path& stem)
      : path(stem.native() + "XXXXXX"), file(::mkostemp(path.data(), O_CLOEXEC)) {
    if (!file) throw_errno("cannot make a file in " + stem.parent_path().native());
  }
  ~TemporaryFile() { ::unlink(path.c_str()); }

  std::string path;
  Descriptor file;
};

// An environment variable. Empty if it is unset.
std::string variable(const char* name);

}  // namespace drainq
