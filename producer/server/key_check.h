#pragma once

#include <memory>
#include <string_view>
#include <zmq.hpp>

#include "common/net/address.h"
#include "producer/access/keyring.h"
#include "producer/server/zap.h"

namespace drainq::producer {

// Guards the sockets by key. CURVE alone admits anyone who knows the producer's public key; this
// admits a consumer's key only to the jobs and results sockets, and the others only to the clients
// socket.
class KeyCheck {
 public:
  KeyCheck(zmq::context_t& context, const Keyring& keyring);

  // Before the socket is bound.
  static void require_key(zmq::socket_t& socket, Channel channel);

  // Answers the handshakes that are waiting. Call it at first, and when fd() is readable.
  void answer();
  [[nodiscard]] int fd() const { return zap_.fd(); }

  // Null if its key has been revoked since the handshake.
  [[nodiscard]] Sender sender_of(zmq::message_t& frame, Channel channel) const;

  // Takes up the keyring's keys. Returns the former ones, or null if it has not been reloaded.
  std::shared_ptr<const Keys> refresh();
  [[nodiscard]] const Keys& keys() const { return *keys_; }

  // Whether any key that `former` admitted to `channel` has been revoked.
  static bool has_revoked(const Keys& former, Channel channel);

 private:
  [[nodiscard]] Sender admit(std::string_view key, bool as_consumer) const;

  const Keyring& keyring_;
  std::shared_ptr<const Keys> keys_;
  Zap zap_;
};

}  // namespace drainq::producer
