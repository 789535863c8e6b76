#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <zmq.hpp>
#include <zmq_addon.hpp>

namespace drainq::producer {

// Where ZeroMQ asks whether to complete a handshake, for every socket of the context that has a ZAP
// domain. It must exist before they are bound.
class Zap {
 public:
  struct Handshake {
    std::string_view domain;
    std::string_view address;
    std::string_view key;  // Binary, and empty without CURVE.
  };

  // Gives the User-Id that each message of the connection will bear, or nothing to refuse it.
  using Decide = std::function<std::optional<std::string>(const Handshake&)>;

  explicit Zap(zmq::context_t& context) : socket_(context, zmq::socket_type::rep) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.bind("inproc://zeromq.zap.01");
  }

  // Answers the handshakes that are waiting.
  void answer(const Decide& decide) {
    // The frames of a request, as ZeroMQ's RFC 27 orders them.
    enum Frame : std::uint8_t { version, id, domain, address, identity, mechanism, key, frames };

    for (std::vector<zmq::message_t> request;
         zmq::recv_multipart(socket_, std::back_inserter(request), zmq::recv_flags::dontwait);
         request.clear()) {
      request.resize(frames);
      const auto user = decide({request[domain].to_string_view(), request[address].to_string_view(),
                                request[key].to_string_view()});
      const std::array<zmq::const_buffer, 6> reply{
          zmq::str_buffer("1.0"), zmq::buffer(request[id].data(), request[id].size()),
          user ? zmq::str_buffer("200") : zmq::str_buffer("400"), zmq::const_buffer{},
          user ? zmq::buffer(*user) : zmq::const_buffer{}};
      zmq::send_multipart(socket_, reply);
    }
  }

  // After answer(), it becomes readable when another is.
  [[nodiscard]] int fd() const { return socket_.get(zmq::sockopt::fd); }

  // Empty if it has none.
  static std::string_view user_id(zmq::message_t& frame) {
    const char* id = zmq_msg_gets(frame.handle(), "User-Id");
    return id != nullptr ? id : "";
  }

 private:
  zmq::socket_t socket_;
};

}  // namespace drainq::producer
