#include "common/net/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <spdlog/fmt/fmt.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <utility>

#include "common/limits.h"
#include "common/sequences.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq {
namespace {

constexpr std::string_view unix_prefix = "unix:";
constexpr std::array<std::string_view, 3> channel_suffixes{"", ".jobs", ".results"};

[[noreturn]] void refuse_address(std::string_view text, std::string_view reason) {
  throw UsageError(fmt::format("'{}' is not a usable address: {}",
                               printable(text, limits::preview_bytes), reason));
}

Address path_address(std::string path) {
  Address address{.host = std::move(path)};
  if (address.host.empty() || address.host.size() >= sizeof(sockaddr_un::sun_path) ||
      address.host.find('\0') != std::string::npos) {
    refuse_address(address.text(), fmt::format("a socket's path takes 1 to {} bytes",
                                               sizeof(sockaddr_un::sun_path) - 1));
  }
  return address;
}

// ZeroMQ gives other characters meanings of its own, such as ';' and '*'.
bool is_host_name(std::string_view host) {
  return !host.empty() && std::isalnum(static_cast<unsigned char>(host.front())) != 0 &&
         std::ranges::all_of(host, [](char c) { return is_valid_name({&c, 1}); });
}

// With or without a zone, as in fe80::1%eth0.
bool is_ipv6_literal(std::string_view host) {
  const auto zone = host.find('%');
  const std::string literal{host.substr(0, zone)};
  in6_addr parsed{};
  return literal.find('\0') == std::string::npos &&
         inet_pton(AF_INET6, literal.c_str(), &parsed) == 1 &&
         (zone == std::string_view::npos || is_host_name(host.substr(zone + 1)));
}

}  // namespace

std::string Address::text() const {
  if (port == 0) return std::string{unix_prefix} + host;
  return is_ipv6() ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

std::string Address::endpoint() const {
  if (port == 0) return "ipc://" + host;
  // ZeroMQ cannot bind to a name, and both sides must mean the same one of localhost's addresses.
  if (host == "localhost") return fmt::format("tcp://127.0.0.1:{}", port);
  return "tcp://" + text();
}

Address Address::at(Channel channel) const {
  const auto offset = static_cast<std::uint8_t>(channel);
  if (port == 0) return path_address(host + std::string{channel_suffixes.at(offset)});
  if (port + offset > std::numeric_limits<std::uint16_t>::max()) {
    refuse_address(text(), "a producer uses PORT, PORT+1 and PORT+2, so the highest is 65533");
  }
  return {.host = host, .port = static_cast<std::uint16_t>(port + offset)};
}

bool Address::is_ipv6() const { return port != 0 && host.find(':') != std::string::npos; }

bool Address::is_name() const {
  in_addr v4{};
  return !is_local() && !is_ipv6() && inet_pton(AF_INET, host.c_str(), &v4) != 1;
}

bool Address::is_local() const {
  if (port == 0 || host == "localhost") return true;
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  in6_addr v6{};
  return inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

Address parse_address(std::string_view text) {
  if (text.starts_with(unix_prefix)) {
    return path_address(std::string{text.substr(unix_prefix.size())});
  }
  if (text.find("://") != std::string_view::npos) {
    refuse_address(text, "write HOST:PORT, with no scheme in front");
  }
  const auto colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) {
    refuse_address(text, fmt::format("write HOST:PORT, such as {}", default_address));
  }

  auto host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!is_ipv6_literal(host)) refuse_address(text, "only an IPv6 address goes in brackets");
  } else if (host.find(':') != std::string_view::npos) {
    refuse_address(text, "write HOST:PORT, with an IPv6 address in brackets, such as [::1]:7750");
  } else if (!is_host_name(host)) {
    refuse_address(text, "HOST must be a name or an IP address (0.0.0.0 listens on all)");
  }

  const auto port = read_number<std::uint16_t>(text.substr(colon + 1)).value_or(std::uint16_t{0});
  if (port == 0) refuse_address(text, "PORT must be a number from 1 to 65535");
  return {.host = std::string{host}, .port = port};
}

std::vector<Address> parse_addresses(std::string_view text) {
  return mapped(split(text, ","), [](std::string_view each) { return parse_address(trim(each)); });
}

}  // namespace drainq
