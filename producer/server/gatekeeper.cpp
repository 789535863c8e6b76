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

}  // namespace

Gatekeeper::Gatekeeper(zmq::context_t& context, Credentials credentials)
    : credentials_(std::move(credentials)), socket_(context, zmq::socket_type::rep) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.bind("inproc://zeromq.zap.01");
}

void Gatekeeper::guard(zmq::socket_t& socket, Channel channel) const {
  socket.set(zmq::sockopt::curve_server, true);
  socket.set(zmq::sockopt::curve_secretkey, credentials_.secret_key);
  socket.set(zmq::sockopt::zap_domain,
             channel == Channel::clients ? clients_domain : consumers_domain);
}

bool Gatekeeper::admits(std::string_view domain, const std::string& key) const {
  if (domain == consumers_domain) return std::ranges::count(credentials_.consumer_keys, key) > 0;
  return key == credentials_.public_key || std::ranges::count(credentials_.client_keys, key) > 0;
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
    const bool admitted = admits(request[domain].to_string_view(), z85.data());
    if (!admitted) {
      log().warn("refused a key from {} that is not a {}'s",
                 printable(request[address].to_string()), request[domain].to_string());
    }
    const std::array<zmq::const_buffer, 6> reply{
        zmq::str_buffer("1.0"), zmq::buffer(request[id].data(), request[id].size()),
        admitted ? zmq::str_buffer("200") : zmq::str_buffer("400")};
    zmq::send_multipart(socket_, reply);
  }
}

}  // namespace drainq::producer
