#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace drainq::producer {

// Whether one of `patterns` matches `queue`. No pattern at all stands for every queue.
template <class Patterns>
bool is_within(const Patterns& patterns, const std::string& queue) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), queue.c_str(), 0) == 0;
         });
}

struct Rights {
  enum class Role : std::uint8_t { reader, submitter, client, consumer };
  static constexpr std::array<std::string_view, 4> role_names{"reader", "submitter", "client",
                                                              "consumer"};

  Role role = Role::reader;
  std::vector<std::string> queues;  // Patterns. Empty for all queues.

  [[nodiscard]] std::string_view role_name() const {
    return role_names.at(static_cast<std::size_t>(role));
  }
  [[nodiscard]] bool covers(const std::string& queue) const { return is_within(queues, queue); }
  bool operator==(const Rights&) const = default;
};

// Who a message is from.
struct Principal {
  std::string label;  // "key 'shop'"
  Rights rights;
  std::string holder = {};  // "shop", for the key shop and for the shop.old that it has replaced.
  std::shared_ptr<const std::set<std::string>> all_holders = {};  // Of the keys that are admitted.
  // It lasts through reloads for as long as the key keeps its rights, under whatever name.
  std::shared_ptr<std::atomic<bool>> revoked = std::make_shared<std::atomic<bool>>();
  // Why its consumers have been refused, as far as that is in the log. Only for the core's thread.
  mutable std::set<std::string> refusals_logged = {};

  // Whether it may speak for a consumer's session that is bound to the holder `owner`. A session
  // whose key is gone is bound no longer, so that a consumer can move to a key of another name.
  [[nodiscard]] bool may_speak_for(const std::string& owner) const {
    return owner == holder || !all_holders || !all_holders->contains(owner);
  }
};

// Null where the producer asks for no key or token: anything is then allowed.
using Sender = std::shared_ptr<const Principal>;

}  // namespace drainq::producer
