#include "producer/server/listeners.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <memory>

namespace drainq::producer {

bool Listeners::answer_with(std::vector<std::string> secret_keys, bool close_connections) {
  if (address_.port == 0) secret_keys.resize(1);  // A path cannot be shared.
  const auto is_gone = [&](const auto& entry) {
    return std::ranges::count(secret_keys, entry.first) == 0;
  };
  const bool afresh = close_connections || std::ranges::any_of(by_secret_key_, is_gone);
  if (afresh) socket_.unbind(socket_.get(zmq::sockopt::last_endpoint));
  for (const std::string& key : secret_keys) {
    const bool is_new = !by_secret_key_.contains(key);
    if (is_new) by_secret_key_.emplace(key, address_.port == 0 ? Descriptor{} : open());
    if (is_new || afresh) bind(key, by_secret_key_.at(key));
  }
  std::erase_if(by_secret_key_, is_gone);
  return afresh;
}

Descriptor Listeners::open() const {
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address_.host.c_str(), std::to_string(address_.port).c_str(), &wanted, &found) !=
      0) {
    throw zmq::error_t{EINVAL};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{found, freeaddrinfo};
  Descriptor listener{::socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  const auto set = [&](int level, int option, int value) {
    return ::setsockopt(listener.get(), level, option, &value, sizeof value) == 0;
  };
  // The first offers to share the port only once it has it, and so is refused by another
  // producer's.
  const bool listens = listener && set(SOL_SOCKET, SO_REUSEADDR, 1) &&
                       (!address_.is_ipv6() || set(IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
                       set(SOL_SOCKET, SO_REUSEPORT, by_secret_key_.empty() ? 0 : 1) &&
                       ::bind(listener.get(), found->ai_addr, found->ai_addrlen) == 0 &&
                       set(SOL_SOCKET, SO_REUSEPORT, 1) &&
                       ::listen(listener.get(), socket_.get(zmq::sockopt::backlog)) == 0;
  if (!listens) throw zmq::error_t{errno};
  return listener;
}

void Listeners::bind(const std::string& secret_key, const Descriptor& listener) {
  if (listener) {
    const int copy = ::fcntl(listener.get(), F_DUPFD_CLOEXEC, 0);  // ZeroMQ closes it.
    if (copy < 0) throw zmq::error_t{errno};
    socket_.set(zmq::sockopt::use_fd, copy);
  }
  socket_.set(zmq::sockopt::curve_server, true);
  socket_.set(zmq::sockopt::curve_secretkey, secret_key);
  socket_.bind(address_.endpoint());
}

}  // namespace drainq::producer
