#pragma once

#include <cstdint>
#include <memory>

#include "producer/store/store.h"
#include "tests/support/fake_disk.h"

namespace drainq::simulation {

// Where the producer's store lies. Its methods mean what those of test::FakeDisk do.
class Disk {
 public:
  using Fault = test::FakeDisk::Fault;

  Disk() = default;
  virtual ~Disk() = default;
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  Disk(Disk&&) = delete;
  Disk& operator=(Disk&&) = delete;

  virtual std::unique_ptr<producer::Store> open() = 0;
  virtual void fail(Fault fault, std::uint64_t operations) = 0;
  virtual void heal() = 0;
  virtual void lose_power(std::uint64_t seed) = 0;
};

// The real SQLite store.
std::unique_ptr<Disk> sqlite_disk();

// Plain maps, which cost a fraction of that. When full, it still takes what fits in the room that
// it has or has freed, as a store with a reserve does.
std::unique_ptr<Disk> memory_disk();

}  // namespace drainq::simulation
