// Passes connections on from one loopback port to another, and holds each byte for a while. It adds
// a network's delay and no limit to its bandwidth.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "tests/bench/drivers/driver.h"

namespace drainq::bench {
namespace {

struct Held {
  Clock::time_point due;
  std::string bytes;
};

bool readable_before(int socket, Clock::time_point deadline) {
  const auto left = std::max<std::chrono::nanoseconds>(deadline - Clock::now(), {});
  const timespec timeout{.tv_sec = left.count() / std::nano::den,
                         .tv_nsec = left.count() % std::nano::den};
  pollfd item{.fd = socket, .events = POLLIN};
  return ppoll(&item, 1, &timeout, nullptr) > 0;
}

void pass_on(int from, int to, Clock::duration delay) {
  const int on = 1;
  setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  std::deque<Held> held;
  std::vector<char> buffer(std::size_t{256} * 1024);
  for (bool open = true; open || !held.empty();) {
    if (!held.empty() && (!open || held.front().due <= Clock::now())) {
      const auto& [due, bytes] = held.front();
      std::this_thread::sleep_until(due);
      if (send(to, bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes)) break;
      held.pop_front();
    } else if (held.empty() || readable_before(from, held.front().due)) {
      const auto size = read(from, buffer.data(), buffer.size());
      open = size > 0;
      if (open) held.push_back({Clock::now() + delay, {buffer.begin(), buffer.begin() + size}});
    }
  }
  shutdown(to, SHUT_WR);
}

// A socket that is bound or connected to a port on loopback.
int on_loopback(int (*attach)(int, const sockaddr*, socklen_t), const std::string& port) {
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(static_cast<std::uint16_t>(std::stoi(port))),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int made = socket(AF_INET, SOCK_STREAM, 0);
  if (made < 0) throw std::runtime_error("no socket is left");
  require(attach(made, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
          "a port cannot be used");
  return made;
}

void relay(const Arguments& arguments) {
  require(arguments.size() == 3, "usage: PORT TARGET_PORT MICROSECONDS_EACH_WAY");
  const std::chrono::microseconds delay{std::stoi(arguments[2])};
  prctl(PR_SET_TIMERSLACK, 1);
  const int listener = on_loopback(bind, arguments[0]);
  require(listen(listener, SOMAXCONN) == 0, "cannot listen");
  std::fputs("listening\n", stderr);
  for (;;) {
    const int near = accept(listener, nullptr, nullptr);
    require(near >= 0, "cannot accept");
    const int far = on_loopback(connect, arguments[1]);
    std::thread([=] {
      std::thread back(pass_on, far, near, delay);
      pass_on(near, far, delay);
      back.join();
      close(near);
      close(far);
    }).detach();
  }
}

}  // namespace
}  // namespace drainq::bench

int main(int argc, char** argv) {
  return drainq::bench::run_driver(argc, argv, drainq::bench::relay);
}
