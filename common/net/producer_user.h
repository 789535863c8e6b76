#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>

#include "common/net/address.h"
#include "common/net/connection_owners.h"

namespace drainq {

// With no keys, anyone may take a producer's ports while it restarts. So this remembers whose the
// first producer was, and then admits only that user, its own and root. For one thread.
class ProducerUser {
 public:
  // `connection` is an open socket to `address`. Empty if the kernel does not tell.
  [[nodiscard]] std::optional<uid_t> of(int connection) const { return kernel_.of(connection); }

  // Why a producer of `user` at `address` is refused. Empty if it is admitted.
  std::string meet(const Address& address, std::optional<uid_t> user);

 private:
  ConnectionOwners kernel_;
  std::optional<uid_t> first_;
  std::set<std::string> told_at_;
};

}  // namespace drainq
