#pragma once

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "common/os/descriptor.h"
#include "producer/store/sqlite_store.h"

namespace drainq::producer {

// The lineage of a data folder's store is the identity of an empty file beside it: its inode and
// its times, which no copy shares. Each opening replaces that file, so that a copy from before is
// also told apart when it is written back over the same files.
class SqliteLineage {
 public:
  explicit SqliteLineage(const std::filesystem::path& store)
      : settled_(store.string() + "-lineage"), next_(settled_.string() + ".new") {}

  [[nodiscard]] bool continues(std::string_view lineage) const {
    return lineage == identity_of(settled_) || (!lineage.empty() && lineage == identity_of(next_));
  }

  // A commit may or may not survive, so the old lineage and the new one both hold from begin()
  // until settle(). On a full disk begin() returns the old one.
  std::string begin() { return identity_of(touch_path(next_) ? next_ : settled_); }

  // If this fails or is lost, the next opening takes the same file again.
  void settle() {
    std::error_code ignored;
    std::filesystem::rename(next_, settled_, ignored);
  }

  // From now on it continues no lineage that was stored. Throws StoreError.
  void break_off() try {
    std::filesystem::remove(next_);
    if (!touch_path(next_)) throw_errno("open");
    std::filesystem::rename(next_, settled_);
    sync_path(settled_.parent_path());
  } catch (const std::system_error& error) {
    throw StoreError(fmt::format("cannot use the store's file {}: {}", settled_.string(),
                                 error.code().message()));
  }

 private:
  // Empty if there is no such file, as is the lineage in a store that has never had one.
  static std::string identity_of(const std::filesystem::path& file) {
    struct statx found{};
    if (::statx(AT_FDCWD, file.c_str(), 0, STATX_INO | STATX_BTIME | STATX_MTIME, &found) != 0) {
      return {};
    }
    return fmt::format("{} {}.{} {}.{}", found.stx_ino, found.stx_btime.tv_sec,
                       found.stx_btime.tv_nsec, found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec);
  }

  std::filesystem::path settled_;
  std::filesystem::path next_;
};

}  // namespace drainq::producer
