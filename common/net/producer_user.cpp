#include "common/net/producer_user.h"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

namespace drainq {

std::string ProducerUser::meet(const Address& address, std::optional<uid_t> user) {
  if (user) {
    told_at_.insert(address.text());
    if (!first_) first_ = user;
    if (user == first_ || user == ::geteuid() || user == uid_t{0}) return {};
  } else if (!told_at_.contains(address.text())) {
    // Only here, since a stranger can hide by closing its end after it has sent a job.
    return {};
  }
  return fmt::format(
      "taking no jobs from what listens there now: it belongs to {}, and the first producer "
      "belonged to user {}. If that is as it should be, restart this consumer, or use keys "
      "(`drainq keygen`)",
      user ? fmt::format("user {}", *user) : "a user whom the kernel does not tell",
      first_.value_or(0));
}

}  // namespace drainq
