#pragma once

#include <filesystem>
#include <string_view>

#include "common/os/descriptor.h"
#include "common/pinned.h"

namespace drainq::cli {

// A new folder that only this user can enter. It is removed with all that is in it, unless kept. If
// this process is killed first, the next one to make such a folder in `parent` removes it.
class PrivateFolder : Pinned {
 public:
  PrivateFolder(const std::filesystem::path& parent, std::string_view prefix);
  ~PrivateFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  void keep();

  // For a folder that the user has named, which may be what a killed process left.
  static void keep(const std::filesystem::path& folder);

 private:
  std::filesystem::path path_;
  Descriptor lock_;
  bool kept_ = false;
};

// TMPDIR, or /tmp.
std::filesystem::path temporary_root();

}  // namespace drainq::cli
