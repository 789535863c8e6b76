#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace drainq {

// The producer's three sockets. The value is the offset from PORT.
enum class Channel : std::uint8_t { clients = 0, jobs = 1, results = 2 };

// One socket's address: HOST:PORT, or a path for a Unix socket.
struct Address {
  std::string host;        // A name, an IPv4 or IPv6 address (without brackets), or the path.
  std::uint16_t port = 0;  // 0 for a path.

  // As parse_address reads it.
  [[nodiscard]] std::string text() const;

  // For ZeroMQ.
  [[nodiscard]] std::string endpoint() const;

  // Where a producer at this address has `channel`: PORT plus its offset, or the path with ".jobs"
  // or ".results" added. Throws UsageError past port 65535.
  [[nodiscard]] Address at(Channel channel) const;

  [[nodiscard]] bool is_ipv6() const;

  // Whether it takes a lookup, which may give IPv4 addresses, IPv6 addresses or both.
  [[nodiscard]] bool is_name() const;

  // Whether only this machine can reach it: a path, localhost, 127.0.0.0/8 or ::1.
  [[nodiscard]] bool is_local() const;

  bool operator==(const Address&) const = default;
};

inline constexpr std::string_view default_address = "127.0.0.1:7750";

// "host:7750", "[::1]:7750" or "unix:/some/path". Throws UsageError.
Address parse_address(std::string_view text);

// One or more, separated by commas.
std::vector<Address> parse_addresses(std::string_view text);

}  // namespace drainq
