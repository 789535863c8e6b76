#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace drainq {

// As text, IPv4 first. It waits for the answer, and throws UsageError if there is none.
std::vector<std::string> addresses_of(const std::string& name, int only_family);

// Finds the addresses of a host's name on a thread of its own, since that can take many seconds and
// cannot be cancelled. Lookups of one name share the work, so giving one up loses no progress.
class Lookup {
 public:
  // It starts after `pause`, unless the name is being looked up already. With no pause, an answer
  // that was slow to come and is still recent will do too.
  Lookup(const std::string& name, std::chrono::milliseconds pause);

  // Readable once there is an answer.
  [[nodiscard]] int fd() const;

  // The addresses as text, IPv4 first, or none if it failed. It does not wait.
  [[nodiscard]] std::optional<std::vector<std::string>> answer() const;

 private:
  struct Work;
  std::shared_ptr<Work> work_;
};

}  // namespace drainq
