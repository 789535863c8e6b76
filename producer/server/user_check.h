#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>
#include <zmq.hpp>

#include "common/net/connection_owners.h"
#include "producer/access/allowed_users.h"
#include "producer/server/zap.h"

namespace drainq::producer {

// Guards the sockets of a producer that has no keys, by the user who has made each connection.
//
// A message names only its connection's descriptor, which may be another connection's by the time
// it is read. So the kernel is asked while the handshake waits for us: a connection that sends
// anything later still had its descriptor then. Each handshake also gets a number, which its
// messages bear, and which tells them from those of the descriptor's next connection.
//
// The context must have one I/O thread, so that word of a connection comes before its handshake.
class UserCheck {
  struct StopEvents {
    void operator()(void* socket) const { zmq_socket_monitor(socket, nullptr, 0); }
  };

 public:
  using Guarded = std::unique_ptr<void, StopEvents>;

  UserCheck(zmq::context_t& context, AllowedUsers allowed);

  // Before the socket is bound. The result must go before the socket does.
  [[nodiscard]] Guarded require_user(zmq::socket_t& socket);

  // Answers the handshakes that are waiting. Call it at first, and when one of fds() is readable.
  void answer();
  [[nodiscard]] std::vector<int> fds() const;

  // Why the sender is refused, which is logged once. Empty if it is admitted.
  std::string refusal(zmq::message_t& frame);

 private:
  // The latest connections on one descriptor, as far back as they had one owner.
  struct Owner {
    std::optional<uid_t> user;
    std::uint64_t first_handshake = 0;
  };

  void note_connections();

  zmq::context_t& context_;
  AllowedUsers allowed_;
  ConnectionOwners kernel_;
  Zap zap_;
  std::vector<zmq::socket_t> monitors_;
  std::unordered_map<int, Owner> by_descriptor_;
  std::uint64_t next_handshake_ = 1;
  std::set<std::optional<uid_t>> logged_;
};

}  // namespace drainq::producer
