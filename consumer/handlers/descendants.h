#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

namespace drainq::consumer {

// The process, and then its descendants.
std::vector<pid_t> family_of(pid_t pid);

// Whether any of those is running, or waits for a disk.
bool is_family_busy(pid_t pid);

// The descendants of a group's leader. Any of them may leave the group, as `timeout` does, even
// between one signal and the next.
class Descendants {
 public:
  // Adds those that there are now. Once their parents end they cannot be found.
  void find(pid_t leader);
  // To the group, and to those that are outside it now.
  void send(pid_t leader, int signal) const;
  [[nodiscard]] bool have_ended() const;

 private:
  std::set<std::pair<pid_t, std::string>> processes_;  // With when each started.
};

}  // namespace drainq::consumer
