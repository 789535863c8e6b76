#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace drainq::producer {

// The users of this machine who get in where no key or token is asked for.
class AllowedUsers {
 public:
  // This process's own user and root, and those that `further` has by name or number, between
  // commas. Throws UsageError.
  explicit AllowedUsers(std::string_view further = {});

  // Why the owner of a connection is refused, and how to get in. Empty if it is admitted.
  [[nodiscard]] std::string refusal(std::optional<uid_t> owner) const;

 private:
  std::set<uid_t> users_;
};

}  // namespace drainq::producer
