#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

namespace drainq::consumer {

// The process, and then its descendants.
std::vector<pid_t> family_of(pid_t pid);

// Descendants of a group's leader that have left the group, as `timeout` does.
class Strays {
 public:
  // Adds those that there are now. Once their parents end they cannot be found.
  void find(pid_t leader);
  void send(int signal) const;
  [[nodiscard]] bool have_ended() const;

 private:
  std::set<std::pair<pid_t, std::string>> processes_;  // With when each started.
};

}  // namespace drainq::consumer
