#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <span>

#include "common/os/descriptor.h"

namespace drainq::consumer {

// A process that waits for this one to end, however it ends, and then kills the handlers' process
// groups and removes their scratch folder.
class Guardian {
 public:
  // Where one handler process is recorded, in memory that the guardian shares.
  struct Entry {
    std::atomic<pid_t> group{0};
    std::atomic<int> exec_error{0};
  };

  explicit Guardian(std::size_t entries);
  ~Guardian();
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  Guardian(Guardian&&) = delete;
  Guardian& operator=(Guardian&&) = delete;

  // The next `count` entries, for one handler to keep.
  std::span<Entry> reserve(std::size_t count);

  // The scratch folder, private to this user, and a slot's part of it. Both are made if they are
  // missing, as after a cleaning of /tmp. Throws std::system_error.
  [[nodiscard]] const std::filesystem::path& folder() const;
  [[nodiscard]] std::filesystem::path slot_folder(std::size_t slot) const;

  // PID 1 inherits every orphan, and must collect those that have ended. Elsewhere it does nothing.
  void reap_orphans() const;

 private:
  [[noreturn]] void stand_guard(int lifeline) const;

  std::filesystem::path folder_;
  Descriptor folder_lock_;
  std::span<Entry> entries_;
  std::size_t reserved_ = 0;
  Descriptor lifeline_;
  pid_t pid_ = 0;
  bool is_init_;
};

}  // namespace drainq::consumer
