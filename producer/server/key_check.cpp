#include "producer/server/key_check.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "common/log.h"
#include "common/text/text.h"

namespace drainq::producer {
namespace {

constexpr std::string_view clients_domain = "client";
constexpr std::string_view consumers_domain = "consumer";

bool is_consumer(const Principal& sender) { return sender.rights.role == Rights::Role::consumer; }

}  // namespace

KeyCheck::KeyCheck(zmq::context_t& context, const Keyring& keyring)
    : keyring_(keyring), keys_(keyring.keys()), zap_(context) {}

void KeyCheck::require_key(zmq::socket_t& socket, Channel channel) {
  socket.set(zmq::sockopt::zap_domain,
             channel == Channel::clients ? clients_domain : consumers_domain);
}

Sender KeyCheck::admit(std::string_view key, bool as_consumer) const {
  const auto found = keys_->by_public_key.find(key);
  if (found == keys_->by_public_key.end() || is_consumer(*found->second) != as_consumer) return {};
  return found->second;
}

Sender KeyCheck::sender_of(zmq::message_t& frame, Channel channel) const {
  Sender sender = admit(Zap::user_id(frame), channel != Channel::clients);
  return sender && !*sender->revoked ? sender : nullptr;
}

std::shared_ptr<const Keys> KeyCheck::refresh() {
  auto present = keyring_.keys();
  return present == keys_ ? nullptr : std::exchange(keys_, std::move(present));
}

bool KeyCheck::has_revoked(const Keys& former, Channel channel) {
  return std::ranges::any_of(former.by_public_key, [&](const auto& entry) {
    return *entry.second->revoked && is_consumer(*entry.second) == (channel != Channel::clients);
  });
}

void KeyCheck::answer() {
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

}  // namespace drainq::producer
