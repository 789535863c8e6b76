#pragma once

#include <zmq.hpp>

#include "common/net/address.h"
#include "common/net/credentials.h"

namespace drainq::producer {

// The ZAP handler. CURVE alone admits anyone who knows the producer's public key; this admits a
// consumer's key only to the jobs and results sockets, and a client's only to the clients socket.
class Gatekeeper {
 public:
  Gatekeeper(zmq::context_t& context, Credentials credentials);

  // Before the socket is bound.
  void guard(zmq::socket_t& socket, Channel channel) const;

  // Answers the handshakes that are waiting. Call it when socket() is readable.
  void answer();
  zmq::socket_t& socket() { return socket_; }

 private:
  [[nodiscard]] bool admits(std::string_view domain, const std::string& key) const;

  Credentials credentials_;
  zmq::socket_t socket_;
};

}  // namespace drainq::producer
