#include "producer/server/gatekeeper.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>
#include <zmq_addon.hpp>

#include "common/log.h"
#include "common/text/text.h"

namespace drainq::producer {
namespace {

constexpr std::string_view clients_domain = "client";
constexpr std::string_view consumers_domain = "consumer";

bool is_consumer(const Principal& sender) { return sender.rights.role == Rights::Role::consumer; }

}  // namespace

Gatekeeper::Gatekeeper(zmq::context_t& context, const Keyring& keyring)
    : keyring_(keyring), keys_(keyring.keys()), socket_(context, zmq::socket_type::rep) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.bind("inproc://zeromq.zap.01");
}

void Gatekeeper::guard(zmq::socket_t& socket, Channel channel) {
  socket.set(zmq::sockopt::zap_domain,
             channel == Channel::clients ? clients_domain : consumers_domain);
}

Sender Gatekeeper::admit(std::string_view key, bool as_consumer) const {
  const auto found = keys_->by_public_key.find(key);
  if (found == keys_->by_public_key.end() || is_consumer(*found->second) != as_consumer) return {};
  return found->second;
}

Sender Gatekeeper::sender_of(zmq::message_t& frame, Channel channel) const {
  const char* key = zmq_msg_gets(frame.handle(), "User-Id");
  Sender sender = admit(key != nullptr ? key : "", channel != Channel::clients);
  return sender && !*sender->revoked ? sender : nullptr;
}

std::shared_ptr<const Keys> Gatekeeper::refresh() {
  auto present = keyring_.keys();
  return present == keys_ ? nullptr : std::exchange(keys_, std::move(present));
}

bool Gatekeeper::has_revoked(const Keys& former, Channel channel) {
  return std::ranges::any_of(former.by_public_key, [&](const auto& entry) {
    return *entry.second->revoked && is_consumer(*entry.second) == (channel != Channel::clients);
  });
}

void Gatekeeper::answer() {
  // The frames of a request, as ZeroMQ's RFC 27 orders them.
  enum Frame : std::uint8_t { version, id, domain, address, identity, mechanism, key, frames };
  constexpr std::size_t key_bytes = 32;

  for (std::vector<zmq::message_t> request;
       zmq::recv_multipart(socket_, std::back_inserter(request), zmq::recv_flags::dontwait);
       request.clear()) {
    request.resize(frames);
    std::array<char, 41> z85{};
    if (request[key].size() == key_bytes) {
      zmq_z85_encode(z85.data(), request[key].data<std::uint8_t>(), key_bytes);
    }
    const bool admitted =
        admit(z85.data(), request[domain].to_string_view() == consumers_domain) != nullptr;
    if (!admitted) {
      log().warn("refused a key from {} that is not a {}'s",
                 printable(request[address].to_string()), request[domain].to_string());
    }
    // The fifth frame is the User-Id that ZeroMQ gives each message of the connection.
    const std::array<zmq::const_buffer, 6> reply{
        zmq::str_buffer("1.0"), zmq::buffer(request[id].data(), request[id].size()),
        admitted ? zmq::str_buffer("200") : zmq::str_buffer("400"), zmq::const_buffer{},
        zmq::buffer(z85.data(), z85.size() - 1)};
    zmq::send_multipart(socket_, reply);
  }
}

}  // namespace drainq::producer
