#include "consumer/handlers/descendants.h"

#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

namespace drainq::consumer {

std::vector<pid_t> family_of(pid_t pid) {
  std::vector family{pid};
  for (std::size_t next = 0; next < family.size(); ++next) {
    std::error_code gone;
    std::filesystem::directory_iterator thread{fmt::format("/proc/{}/task", family[next]), gone};
    for (; thread != end(thread); thread.increment(gone)) {
      std::ifstream children{thread->path() / "children"};
      for (pid_t child = 0; children >> child;) family.push_back(child);
    }
  }
  return family;
}

void Strays::find(pid_t leader) {
  for (const pid_t pid : family_of(leader)) {
    if (::getpgid(pid) == leader) continue;
    Descriptor process{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))};
    if (process) processes_.push_back(std::move(process));
  }
}

void Strays::send(int signal) const {
  for (const Descriptor& each : processes_) {
    ::syscall(SYS_pidfd_send_signal, each.get(), signal, nullptr, 0);
  }
}

bool Strays::have_ended() const {
  return std::ranges::all_of(processes_, [](const Descriptor& each) {
    pollfd exit{each.get(), POLLIN, 0};
    return ::poll(&exit, 1, 0) > 0;
  });
}

}  // namespace drainq::consumer
