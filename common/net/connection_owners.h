#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "common/net/address.h"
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

// With no keys, anyone may take a producer's ports while it restarts. So this remembers whose the
// first producer at each address was, and then admits only that user, its own and root. For one
// thread.
class ProducerUser {
 public:
  // `connection` is an open socket to `address`. Empty if the kernel does not tell.
  [[nodiscard]] std::optional<uid_t> of(int connection) const { return kernel_.of(connection); }

  // Why a producer of `user` at `address` is refused. Empty if it is admitted.
  std::string meet(const Address& address, std::optional<uid_t> user);

 private:
  ConnectionOwners kernel_;
  std::map<std::string, uid_t> first_at_;
};

}  // namespace drainq
