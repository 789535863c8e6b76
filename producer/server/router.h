#pragma once

#include <deque>
#include <vector>
#include <zmq.hpp>

#include "common/address.h"
#include "producer/core/core.h"
#include "producer/server/gatekeeper.h"

namespace drainq::producer {

// One of the producer's three sockets. Nothing here blocks.
class Router {
 public:
  // Binds `channel` of the producer at `listen`. Throws UsageError.
  Router(zmq::context_t& context, const Address& listen, Channel channel,
         const Gatekeeper* gatekeeper);

  // Adds a turn's worth of what has arrived. The bytes last until release().
  void receive(std::vector<Incoming>& arrived);
  void release() { frames_.clear(); }

  // False if the route is gone, or its peer does not read.
  bool send(const Outgoing& message);

  zmq::socket_t& socket() { return socket_; }

 private:
  Channel channel_;
  zmq::socket_t socket_;
  std::deque<zmq::message_t> frames_;
};

}  // namespace drainq::producer
