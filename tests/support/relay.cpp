#include "tests/support/relay.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "common/limits.h"

namespace drainq::test {
namespace {

constexpr int throttle_step_ms = 10;

}  // namespace

Relay::Relay(Address target) : target_(std::move(target)) {
  for (const auto channel : {Channel::clients, Channel::jobs, Channel::results}) {
    auto& lane = lanes_.at(static_cast<std::size_t>(channel));
    lane.channel = channel;
    lane.listener = listen_on(address().at(channel));
    if (!lane.listener) throw_errno("listening for a relay");
    ::fcntl(lane.listener.get(), F_SETFL, O_NONBLOCK);
  }
  thread_ = std::jthread{[this](const std::stop_token& stop) { serve(stop); }};
}

Relay::~Relay() {
  thread_.request_stop();
  changed_.notify();
}

void Relay::stall(std::optional<Channel> channel) {
  const std::scoped_lock lock{mutex_};
  for (auto& lane : lanes_) lane.stalled = lane.stalled || !channel || lane.channel == channel;
}

void Relay::resume() {
  const std::scoped_lock lock{mutex_};
  for (auto& lane : lanes_) lane.stalled = false;
  changed_.notify();
}

void Relay::reset(std::optional<Channel> channel) {
  const std::scoped_lock lock{mutex_};
  connections_.remove_if([channel](const Connection& connection) {
    if (channel && connection.lane->channel != channel) return false;
    const linger abrupt{.l_onoff = 1, .l_linger = 0};
    for (const auto& end : connection.ends) {
      ::setsockopt(end.socket.get(), SOL_SOCKET, SO_LINGER, &abrupt, sizeof abrupt);
    }
    return true;
  });
  changed_.notify();
}

void Relay::throttle(std::size_t bytes_per_second) {
  const std::scoped_lock lock{mutex_};
  rate_ = bytes_per_second;
}

void Relay::retarget(Address target) {
  const std::scoped_lock lock{mutex_};
  target_ = std::move(target);
}

std::size_t Relay::connections(Channel channel) const {
  const std::scoped_lock lock{mutex_};
  return lanes_.at(static_cast<std::size_t>(channel)).connections;
}

std::size_t Relay::bytes(Channel channel) const {
  const std::scoped_lock lock{mutex_};
  return lanes_.at(static_cast<std::size_t>(channel)).bytes;
}

void Relay::serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::vector<pollfd> awaited{{changed_.fd(), POLLIN}};
    int timeout = -1;
    {
      const std::scoped_lock lock{mutex_};
      for (auto& lane : lanes_) {
        if (lane.stalled) continue;
        accept(lane);
        awaited.push_back({lane.listener.get(), POLLIN});
      }
      const auto await = [&](const End& from, const End& to) {
        if (!from.unsent.empty()) {
          awaited.push_back({to.socket.get(), POLLOUT});
        } else if (from.next_read > Clock::now()) {
          timeout = throttle_step_ms;
        } else {
          awaited.push_back({from.socket.get(), POLLIN});
        }
      };
      connections_.remove_if([&](Connection& connection) {
        auto& lane = *connection.lane;
        auto& [near, far] = connection.ends;
        if (lane.stalled) return false;
        if (!forward(lane, near, far) || !forward(lane, far, near)) return true;
        await(near, far);
        await(far, near);
        return false;
      });
    }
    ::poll(awaited.data(), awaited.size(), timeout);
    changed_.clear();
  }
}

void Relay::accept(Lane& lane) {
  Descriptor near{::accept4(lane.listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
  if (!near) return;
  auto far = connect_to(target_.at(lane.channel));
  if (!far) return;
  const int on = 1;
  for (const int fd : {near.get(), far.get()}) {
    ::setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  ++lane.connections;
  connections_.push_back({&lane, {End{std::move(near)}, End{std::move(far)}}});
}

// Returns false when the connection has ended.
bool Relay::forward(Lane& lane, End& from, const End& to) const {
  if (from.unsent.empty()) {
    if (from.next_read > Clock::now()) return true;
    std::array<char, 64 * limits::kib> buffer{};
    const auto most = rate_ == 0 ? buffer.size() : std::min(buffer.size(), (rate_ / 20) + 1);
    const auto size = ::recv(from.socket.get(), buffer.data(), most, MSG_DONTWAIT);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    from.unsent.assign(buffer.data(), size);
    if (rate_ != 0) {
      from.next_read = Clock::now() + std::chrono::microseconds{size * 1'000'000 / rate_};
    }
  }
  const auto sent =
      ::send(to.socket.get(), from.unsent.data(), from.unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN;
  from.unsent.erase(0, sent);
  lane.bytes += sent;
  return true;
}

}  // namespace drainq::test
