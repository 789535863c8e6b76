#pragma once

#include <sys/types.h>

#include <optional>
#include <utility>

#include "common/os/descriptor.h"

namespace drainq {

// Asks the kernel whose the other end of a connection is. For one thread.
class ConnectionOwners {
 public:
  ConnectionOwners();
  // Where `sock_diag` does not answer, as in some sandboxes, /proc/net is read, which is slower.
  explicit ConnectionOwners(Descriptor sock_diag) : kernel_(std::move(sock_diag)) {}

  // `connection` is a TCP or Unix socket. Empty unless its other end is on this machine and, for
  // TCP, is still open.
  [[nodiscard]] std::optional<uid_t> of(int connection) const;

 private:
  Descriptor kernel_;  // Opened once, so that it is there when descriptors run out.
};

}  // namespace drainq
