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

namespace drainq {
namespace {

// Whoever asked may be trying another producer when the answer comes.
constexpr std::chrono::seconds unread_answer_keeps{5};

std::vector<std::string> addresses_of(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return {};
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

}  // namespace

struct Lookup::Work {
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_spent() const {
    return done && (read || hosts.empty() || Clock::now() > done_at + unread_answer_keeps);
  }

  std::vector<std::string> hosts;  // These two are the thread's until `done`.
  Clock::time_point done_at;
  std::atomic<bool> done = false;
  std::atomic<bool> read = false;
  Wakeup wakeup;
};

Lookup::Lookup(const std::string& name, std::chrono::milliseconds pause) {
  // By process, for a forked child has none of its parent's threads.
  static std::map<std::pair<pid_t, std::string>, std::shared_ptr<Work>> all;
  static std::mutex mutex;

  const std::scoped_lock lock{mutex};
  auto& shared = all[{::getpid(), name}];
  if (!shared || shared->is_spent()) {
    const auto work = std::make_shared<Work>();
    start_background_thread([work, name, pause] {
      std::this_thread::sleep_for(pause);
      work->hosts = addresses_of(name);
      work->done_at = Work::Clock::now();
      work->done = true;
      work->wakeup.notify();
    });
    shared = work;
  }
  work_ = shared;
}

int Lookup::fd() const { return work_->wakeup.fd(); }

std::optional<std::vector<std::string>> Lookup::answer() {
  if (!work_->done) return std::nullopt;
  work_->read = true;
  return work_->hosts;
}

}  // namespace drainq
