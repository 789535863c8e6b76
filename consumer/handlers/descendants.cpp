#include "consumer/handlers/descendants.h"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

#include "common/os/files.h"

namespace drainq::consumer {
namespace {

// The fields of its status, from its state on.
std::string status_of(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream{fmt::format("/proc/{}/stat", pid)}, stat, '\0');
  return stat.substr(stat.rfind(')') + 1);
}

// It tells a process from a later one with its id. None once it has ended.
std::optional<std::string> start_of(pid_t pid) {
  std::istringstream fields{status_of(pid)};
  std::string field;
  if (!(fields >> field) || field == "Z") return std::nullopt;
  constexpr int from_state_to_start = 19;
  for (int i = 0; i < from_state_to_start; ++i) fields >> field;
  return field;
}

}  // namespace

std::vector<pid_t> family_of(pid_t pid) {
  std::vector family{pid};
  for (std::size_t next = 0; next < family.size(); ++next) {
    for (const auto& thread : list_folder(fmt::format("/proc/{}/task", family[next]))) {
      std::ifstream children{thread / "children"};
      for (pid_t child = 0; children >> child;) family.push_back(child);
    }
  }
  return family;
}

bool is_family_busy(pid_t pid) {
  return std::ranges::any_of(family_of(pid), [](pid_t each) {
    const std::string status = status_of(each);
    return status.empty() || status.starts_with(" R") || status.starts_with(" D");
  });
}

void Descendants::find(pid_t leader) {
  for (const pid_t pid : family_of(leader)) {
    if (const auto start = start_of(pid)) processes_.emplace(pid, *start);
  }
}

void Descendants::send(pid_t leader, int signal) const {
  ::kill(-leader, signal);
  for (const auto& [pid, start] : processes_) {
    if (::getpgid(pid) != leader && start_of(pid) == start) ::kill(pid, signal);
  }
}

bool Descendants::have_ended() const {
  return std::ranges::none_of(processes_,
                              [](const auto& each) { return start_of(each.first) == each.second; });
}

}  // namespace drainq::consumer
