#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "common/os/descriptor.h"

namespace drainq {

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

}  // namespace drainq
