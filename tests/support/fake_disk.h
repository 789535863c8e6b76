#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "producer/store/store.h"

namespace drainq::test {

// A disk in memory, as a SQLite VFS, that can fail and lose power. It must outlive the stores on
// it, and one thread at a time may use it. Creating and removing a file are durable at once.
class FakeDisk {
 public:
  enum class Fault : std::uint8_t {
    full,          // No file can grow.
    failed_write,  // Writes fail.
    failed_sync,   // Writes work and syncs fail, so a commit that throws may have been stored.
    dead,          // Nothing changes any more. Closing the store now is like killing its process.
  };

  FakeDisk();
  ~FakeDisk();
  FakeDisk(const FakeDisk&) = delete;
  FakeDisk& operator=(const FakeDisk&) = delete;
  FakeDisk(FakeDisk&&) = delete;
  FakeDisk& operator=(FakeDisk&&) = delete;

  // The name for open_sqlite().
  [[nodiscard]] const std::string& vfs() const;

  // For the real SQLite store, on this disk.
  [[nodiscard]] producer::StoreOpener opener() const;

  // Lets `operations` more writes and syncs through, and has `fault` from then until heal().
  void fail(Fault fault, std::uint64_t operations = 0);
  void heal();

  // Keeps, drops or tears each write that was not synced, as `seed` decides, and heals the disk.
  // A write within one sector is not torn. No store may be open: make the disk `dead` and close it.
  void lose_power(std::uint64_t seed);

  // The size of all files.
  [[nodiscard]] std::uint64_t bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace drainq::test
