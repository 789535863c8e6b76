#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <span>

#include "common/os/descriptor.h"
#include "common/pinned.h"

namespace drainq::consumer {

// A process that waits for this one to end, however it ends, and then kills the handlers' process
// groups and removes their scratch folder.
class CleanupProcess : Pinned {
 public:
  // Where one handler process is recorded, in memory that the cleanup process shares.
  struct Entry {
    std::atomic<pid_t> group{0};
    std::atomic<int> exec_error{0};
    std::size_t number = 0;  // Its DRAINQ_SLOT.
  };

  // With `adopts`, this process becomes the parent of its descendants' orphans.
  CleanupProcess(std::size_t entries, bool adopts);
  ~CleanupProcess();

  // The next `count` entries, for one handler to keep.
  std::span<Entry> reserve(std::size_t count);
  // Likewise from the end, so that processes which seldom run leave no gaps among the numbers.
  std::span<Entry> reserve_last(std::size_t count);

  // The scratch folder, private to this user, and a slot's part of it. Both are made if they are
  // missing, as after a cleaning of /tmp. Throws std::system_error.
  [[nodiscard]] const std::filesystem::path& folder() const;
  [[nodiscard]] std::filesystem::path slot_folder(std::size_t slot) const;

  // Collects the orphans that have ended, if this process adopts them, as PID 1 always does.
  void reap_orphans() const;

 private:
  [[noreturn]] void wait_and_clean_up(int lifeline) const;

  std::filesystem::path folder_;
  Descriptor folder_lock_;
  std::span<Entry> entries_;
  std::span<Entry> unreserved_;
  Descriptor lifeline_;
  pid_t pid_ = 0;
  bool adopts_;
};

}  // namespace drainq::consumer
