#include "producer/access/allowed_users.h"

#include <pwd.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq::producer {
namespace {

uid_t user_named(const std::string& name) {
  if (const passwd* user = ::getpwnam(name.c_str())) return user->pw_uid;
  if (const auto number = read_number<uid_t>(name)) return *number;
  throw UsageError{fmt::format(
      "--allow-users takes names or numbers between commas, and this machine has no user '{}'",
      printable(name))};
}

}  // namespace

AllowedUsers::AllowedUsers(std::string_view further) : users_{0, ::geteuid()} {
  while (!further.empty()) users_.insert(user_named(std::string{trim(take_until(further, ','))}));
}

// It gives a number, since looking up a name may wait for the network.
std::string AllowedUsers::refusal(std::optional<uid_t> owner) const {
  if (!owner) {
    return "a producer with no keys admits only its own user and root, and the kernel does not "
           "tell whose this connection is. Use keys (`drainq keygen`), or start `drainq serve` "
           "with --insecure to admit anyone";
  }
  if (users_.contains(*owner)) return {};
  return fmt::format(
      "a producer with no keys admits only its own user and root, and this connection belongs to "
      "user {0}. Use keys (`drainq keygen`), or start `drainq serve` with --allow-users {0}, or "
      "with --insecure to admit anyone",
      *owner);
}

}  // namespace drainq::producer
