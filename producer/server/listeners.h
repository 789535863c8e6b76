#pragma once

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>
#include <zmq.hpp>

#include "common/net/address.h"
#include "common/os/descriptor.h"

namespace drainq::producer {

// Binds a socket that has keys. ZeroMQ fixes a listener's key when it is bound, and can close a
// connection only along with its listener. So each key has a listener of its own, and they share
// the port. We hold their descriptors too, so that the port is never free meanwhile.
class Listeners {
 public:
  // The host of `address` is not a name.
  Listeners(zmq::socket_t& socket, Address address)
      : socket_(socket), address_(std::move(address)) {}

  // Returns whether it has closed all connections, which it does if a key is gone or it is asked
  // to. Throws zmq::error_t.
  bool answer_with(std::vector<std::string> secret_keys, bool close_connections) {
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

 private:
  [[nodiscard]] Descriptor open() const {
    const addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(address_.host.c_str(), std::to_string(address_.port).c_str(), &wanted,
                    &found) != 0) {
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

  void bind(const std::string& secret_key, const Descriptor& listener) {
    if (listener) {
      const int copy = ::fcntl(listener.get(), F_DUPFD_CLOEXEC, 0);  // ZeroMQ closes it.
      if (copy < 0) throw zmq::error_t{errno};
      socket_.set(zmq::sockopt::use_fd, copy);
    }
    socket_.set(zmq::sockopt::curve_server, true);
    socket_.set(zmq::sockopt::curve_secretkey, secret_key);
    socket_.bind(address_.endpoint());
  }

  zmq::socket_t& socket_;
  Address address_;
  std::map<std::string, Descriptor> by_secret_key_;  // For a Unix socket, with no descriptor.
};

}  // namespace drainq::producer
