#pragma once

#include <cstddef>
#include <string>

#include "common/os/descriptor.h"
#include "tests/support/files.h"

namespace drainq::test {

// Holds handlers in the middle of their job, using no CPU, until the test lets them go on.
class Gate {
 public:
  Gate();

  // Shell commands, ending in ';', that arrive at the gate and wait until it is open.
  [[nodiscard]] std::string pass() const;

  // How many have arrived so far, with those that have passed. The wait throws if it runs out.
  [[nodiscard]] std::size_t arrivals() const;
  void wait_for_arrivals(std::size_t count) const;

  void open();
  void close();

 private:
  TempDir dir_;
  Descriptor lock_;
};

}  // namespace drainq::test
