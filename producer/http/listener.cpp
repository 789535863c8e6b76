#include "producer/http/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <string>
#include <system_error>

#include "common/log.h"
#include "drainq/error.h"

namespace drainq::producer::http {
namespace {

Descriptor listen_on(const Address& address) {
  const auto failure = [&](std::string_view cause) {
    return UsageError{fmt::format("cannot listen for HTTP on {}: {}; give --http another HOST:PORT",
                                  address.text(), cause)};
  };
  if (address.port == 0) throw failure("it is not a TCP address");

  const addrinfo hints{.ai_flags = AI_PASSIVE,
                       .ai_family = address.is_ipv6() ? AF_INET6 : AF_INET,
                       .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string port = std::to_string(address.port);
  if (const int error = getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found)) {
    throw failure(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner{found, freeaddrinfo};

  // Accepted sockets inherit TCP_NODELAY.
  Descriptor listening{socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  const int on = 1;
  if (!listening || setsockopt(listening.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      setsockopt(listening.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      bind(listening.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listening.get(), SOMAXCONN) != 0) {
    throw failure(std::generic_category().message(errno));
  }
  return listening;
}

}  // namespace

Listener::Listener(const Address& address, Serve serve)
    : socket_(listen_on(address)), serve_(std::move(serve)) {}

void Listener::run(const std::stop_token& stop) {
  constexpr int pause_ms = 20;
  const std::stop_callback wake{stop, [this] { wakeup_.notify(); }};
  while (!stop.stop_requested()) {
    std::array<pollfd, 2> items{{{wakeup_.fd(), POLLIN, 0}, {socket_.get(), POLLIN, 0}}};
    ::poll(items.data(), crowded_ ? 1 : 2, crowded_ ? pause_ms : -1);
    if (items[0].revents != 0) {
      wakeup_.clear();
      clients_.remove_if([](const Client& client) { return client.done.load(); });
    }
    if (crowded_ || items[1].revents != 0) crowded_ = !admit();
    if (crowded_) drop_slowest();
  }
  socket_.close();
  for (const Client& client : clients_) client.connection.drop();
  clients_.clear();
}

// Returns false for lack of room, be it under our limit or the system's.
bool Listener::admit() {
  if (clients_.size() >= max_connections) return false;
  Descriptor accepted{accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  if (!accepted) return errno == EAGAIN || errno == ECONNABORTED;

  Client& client = clients_.emplace_back(std::move(accepted));
  try {
    client.thread = std::jthread{[this, &client] {
      try {
        serve_(client.connection);
      } catch (const std::exception& error) {
        log().error("an HTTP connection failed: {}", error.what());
      }
      client.done = true;
      wakeup_.notify();
    }};
  } catch (const std::system_error&) {
    clients_.pop_back();
    return false;
  }
  return true;
}

void Listener::drop_slowest() {
  const auto slowest = std::ranges::max_element(
      clients_, {}, [](const Client& client) { return client.connection.lag(); });
  if (slowest != clients_.end() && slowest->connection.lag() > crowded_lag) {
    slowest->connection.drop();
  }
}

}  // namespace drainq::producer::http
