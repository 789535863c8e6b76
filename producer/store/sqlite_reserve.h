#pragma once

#include <cstdint>
#include <filesystem>

#include "common/os/descriptor.h"

namespace drainq::producer {

// A file that holds room on the store's disk. Erasing rows is a write too, so without it a store
// that has filled its disk could never free anything. It has no content, and may be deleted.
class SqliteReserve {
 public:
  explicit SqliteReserve(std::filesystem::path file);

  // Holds what a store of `store_bytes` needs, or else returns false and holds what it can get.
  // At first and after a shortage, that also takes some room beside it: a disk with a few spare
  // blocks is still full.
  bool hold(std::int64_t store_bytes);

  // A third of it is for the writes that must come before rows can be erased, such as a cancel.
  [[nodiscard]] bool can_lend(std::int64_t bytes, std::int64_t store_bytes) const;
  [[nodiscard]] std::int64_t lent(std::int64_t store_bytes) const;

  void give_up();

 private:
  bool grow_to(std::int64_t bytes);
  void shrink_to(std::int64_t bytes);

  std::filesystem::path path_;
  Descriptor file_;
  std::int64_t held_ = 0;
  bool short_ = true;
};

}  // namespace drainq::producer
