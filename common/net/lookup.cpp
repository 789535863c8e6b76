#include "common/net/lookup.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "common/os/descriptor.h"
#include "common/os/signals.h"
#include "drainq/error.h"

namespace drainq {

std::vector<std::string> addresses_of(const std::string& name, int only_family) {
  const addrinfo hints{.ai_family = only_family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(name.c_str(), nullptr, &hints, &found); error != 0) {
    throw UsageError(::gai_strerror(error));
  }
  std::vector<std::string> hosts;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
      std::array<char, NI_MAXHOST> host{};
      if (each->ai_family == family &&
          ::getnameinfo(each->ai_addr, each->ai_addrlen, host.data(), host.size(), nullptr, 0,
                        NI_NUMERICHOST) == 0 &&
          std::ranges::count(hosts, std::string{host.data()}) == 0) {
        hosts.emplace_back(host.data());
      }
    }
  }
  ::freeaddrinfo(found);
  return hosts;
}

struct Lookup::Work {
  using Clock = std::chrono::steady_clock;

  std::vector<std::string> hosts;  // These two are the thread's until `done`.
  Clock::time_point kept_until;
  std::atomic<bool> done = false;
  Wakeup wakeup;
};

Lookup::Lookup(const std::string& name, std::chrono::milliseconds pause) {
  // By process, for a forked child has none of its parent's threads.
  static std::map<std::pair<pid_t, std::string>, std::shared_ptr<Work>> all;
  static std::mutex mutex;

  const std::scoped_lock lock{mutex};
  auto& shared = all[{::getpid(), name}];
  if (!shared || (shared->done && (pause.count() > 0 || Work::Clock::now() > shared->kept_until))) {
    const auto work = std::make_shared<Work>();
    start_background_thread([work, name, pause] {
      std::this_thread::sleep_for(pause);
      const auto start = Work::Clock::now();
      try {
        work->hosts = addresses_of(name, AF_UNSPEC);
      } catch (const UsageError&) {
        work->hosts.clear();
      }
      // Whoever asked for a slow answer may be trying another producer by now, and come back.
      const auto end = Work::Clock::now();
      if (!work->hosts.empty()) work->kept_until = end + (2 * (end - start));
      work->done = true;
      work->wakeup.notify();
    });
    shared = work;
  }
  work_ = shared;
}

int Lookup::fd() const { return work_->wakeup.fd(); }

std::optional<std::vector<std::string>> Lookup::answer() const {
  if (!work_->done) return std::nullopt;
  return work_->hosts;
}

}  // namespace drainq
