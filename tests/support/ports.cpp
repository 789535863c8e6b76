#include "tests/support/ports.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <stdexcept>
#include <string>

#include "common/ids.h"

namespace drainq::test {
namespace {

// Below the ports that the kernel gives to outgoing connections, so that none of those can take a
// producer's while it restarts.
constexpr int lowest_port = 12'000;
constexpr int port_blocks = 4000;
constexpr int ports_in_block = 4;

template <class SocketAddress>
const sockaddr* generic(const SocketAddress& address) {
  return reinterpret_cast<const sockaddr*>(&address);
}

sockaddr_in to_ipv4(const Address& address) {
  sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(address.port)};
  if (inet_pton(AF_INET, address.host.c_str(), &ipv4.sin_addr) != 1) {
    throw std::invalid_argument(address.text() + " is not an IPv4 address");
  }
  return ipv4;
}

// An abstract socket's name is a lock with the same scope as a port, and leaves no file behind.
Descriptor claim_port(int port) {
  sockaddr_un name{.sun_family = AF_UNIX};
  ("drainq-test-port-" + std::to_string(port)).copy(&name.sun_path[1], sizeof name.sun_path - 1);
  Descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (::bind(socket.get(), generic(name), sizeof name) != 0) socket.close();
  return socket;
}

}  // namespace

Ports::Ports() {
  for (int tries = 0; tries < port_blocks; ++tries) {
    first_ = static_cast<std::uint16_t>(lowest_port + (random_id() % port_blocks * ports_in_block));
    claim_ = claim_port(first_);
    auto free = static_cast<bool>(claim_);
    for (int offset = 0; offset < ports_in_block; ++offset) {
      free = free && listen_on({"127.0.0.1", static_cast<std::uint16_t>(first_ + offset)});
    }
    if (free) return;
  }
  throw std::runtime_error("found no free ports");
}

Descriptor listen_on(const Address& address) {
  const auto ipv4 = to_ipv4(address);
  Descriptor socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const int on = 1;
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(socket.get(), generic(ipv4), sizeof ipv4) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    socket.close();
  }
  return socket;
}

Descriptor connect_to(const Address& address) {
  const auto ipv4 = to_ipv4(address);
  Descriptor socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (socket && ::connect(socket.get(), generic(ipv4), sizeof ipv4) != 0) socket.close();
  return socket;
}

}  // namespace drainq::test
