#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace drainq::producer {

// The lineage of a data folder's store is the identity of an empty file beside it: its inode and
// its times, which no copy shares. Each opening replaces that file, so that a copy from before is
// also told apart when it is written back over the same files.
class SqliteLineage {
 public:
  explicit SqliteLineage(const std::filesystem::path& store);

  [[nodiscard]] bool continues(std::string_view lineage) const;

  // A commit may or may not survive, so the old lineage and the new one both hold from begin()
  // until settle(). On a full disk begin() returns the old one.
  std::string begin();
  void settle();

  // From now on it continues no lineage that was stored. Throws StoreError.
  void break_off();

 private:
  std::filesystem::path settled_;
  std::filesystem::path next_;
};

}  // namespace drainq::producer
