#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <zmq.hpp>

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

  explicit Zap(zmq::context_t& context);

  // Answers the handshakes that are waiting.
  void answer(const Decide& decide);

  // After answer(), it becomes readable when another is.
  [[nodiscard]] int fd() const { return socket_.get(zmq::sockopt::fd); }

  // Empty if it has none.
  static std::string_view user_id(zmq::message_t& frame);

 private:
  zmq::socket_t socket_;
};

}  // namespace drainq::producer
