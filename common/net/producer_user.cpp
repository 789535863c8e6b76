#include "common/net/producer_user.h"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

namespace drainq {

std::string ProducerUser::meet(const Address& address, std::optional<uid_t> user) {
  if (user) first_at_.try_emplace(address.text(), *user);
  // An unknown user passes only here, since a stranger can hide by closing its end after a job.
  const auto first = first_at_.find(address.text());
  if (first == first_at_.end() || user == first->second || user == ::geteuid() ||
      user == uid_t{0}) {
    return {};
  }
  return fmt::format(
      "taking no jobs from what listens there now: it belongs to {}, and the first producer "
      "belonged to user {}. If that is as it should be, restart this consumer, or use keys "
      "(`drainq keygen`)",
      user ? fmt::format("user {}", *user) : "a user whom the kernel does not tell", first->second);
}

}  // namespace drainq
