#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <zmq.hpp>

#include "common/log.h"
#include "common/net/address.h"
#include "common/text/text.h"
#include "producer/access/keyring.h"
#include "producer/server/zap.h"

namespace drainq::producer {

// Guards the sockets by key. CURVE alone admits anyone who knows the producer's public key; this
// admits a consumer's key only to the jobs and results sockets, and the others only to the clients
// socket.
class KeyCheck {
 public:
  KeyCheck(zmq::context_t& context, const Keyring& keyring)
      : keyring_(keyring), keys_(keyring.keys()), zap_(context) {}

  // Before the socket is bound.
  static void require_key(zmq::socket_t& socket, Channel channel) {
    socket.set(zmq::sockopt::zap_domain,
               channel == Channel::clients ? clients_domain : consumers_domain);
  }

  // Answers the handshakes that are waiting. Call it at first, and when fd() is readable.
  void answer() {
    zap_.answer([&](const Zap::Handshake& handshake) -> std::optional<std::string> {
      constexpr std::size_t key_bytes = 32;
      std::array<char, 41> z85{};
      if (handshake.key.size() == key_bytes) {
        zmq_z85_encode(z85.data(), reinterpret_cast<const std::uint8_t*>(handshake.key.data()),
                       key_bytes);
      }
      if (admit(z85.data(), handshake.domain == consumers_domain)) return z85.data();
      log().warn("refused a key from {} that is not a {}'s", printable(handshake.address),
                 handshake.domain);
      return std::nullopt;
    });
  }

  [[nodiscard]] int fd() const { return zap_.fd(); }

  // Null if its key has been revoked since the handshake.
  [[nodiscard]] Sender sender_of(zmq::message_t& frame, Channel channel) const {
    Sender sender = admit(Zap::user_id(frame), channel != Channel::clients);
    return sender && !*sender->revoked ? sender : nullptr;
  }

  // Takes up the keyring's keys. Returns the former ones, or null if it has not been reloaded.
  std::shared_ptr<const Keys> refresh() {
    auto present = keyring_.keys();
    return present == keys_ ? nullptr : std::exchange(keys_, std::move(present));
  }

  [[nodiscard]] const Keys& keys() const { return *keys_; }

  // Whether any key that `former` admitted to `channel` has been revoked.
  static bool has_revoked(const Keys& former, Channel channel) {
    return std::ranges::any_of(former.by_public_key, [&](const auto& entry) {
      return *entry.second->revoked && is_consumer(*entry.second) == (channel != Channel::clients);
    });
  }

 private:
  static constexpr std::string_view clients_domain = "client";
  static constexpr std::string_view consumers_domain = "consumer";

  static bool is_consumer(const Principal& sender) {
    return sender.rights.role == Rights::Role::consumer;
  }

  [[nodiscard]] Sender admit(std::string_view key, bool as_consumer) const {
    const auto found = keys_->by_public_key.find(key);
    if (found == keys_->by_public_key.end() || is_consumer(*found->second) != as_consumer)
      return {};
    return found->second;
  }

  const Keyring& keyring_;
  std::shared_ptr<const Keys> keys_;
  Zap zap_;
};

}  // namespace drainq::producer
