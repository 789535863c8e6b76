#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include <zmq.hpp>

#include "common/net/address.h"
#include "producer/core/core.h"
#include "producer/server/key_check.h"
#include "producer/server/listeners.h"
#include "producer/server/user_check.h"

namespace drainq::producer {

// The route of a call through the Mailbox, and back. ZeroMQ reserves routing ids that begin with a
// zero byte, and its own are shorter.
Route route_of(std::uint64_t call);
std::optional<std::uint64_t> call_of(const Route& route);

// One of the producer's three sockets. Nothing here waits for more than about 2 ms.
class Router {
 public:
  // Binds `channel` of the producer at `listen`, with one of the two guards at most. Throws
  // UsageError.
  Router(zmq::context_t& context, const Address& listen, Channel channel, const KeyCheck* key_check,
         UserCheck* user_check);

  // Adds a turn's worth of what has arrived. The bytes last until release().
  void receive(std::vector<Incoming>& arrived);
  void release();

  // May take the message's bytes. False if the route is gone, or its peer does not read: a message
  // with jobs is then whole.
  bool send(Outgoing& message);

  // After the key check has replaced its `former` keys. Returns whether that ended all
  // connections.
  bool follow_keys(const Keys& former);

  zmq::socket_t& socket() { return socket_; }

 private:
  using UnsentBytes = std::atomic<std::size_t>;  // ZeroMQ's thread lowers it.

  std::optional<zmq::message_t> frame_of(Outgoing& message);
  bool await_rest(const std::map<Route, std::size_t>& taken);
  void refuse(const Route& route, std::string_view bytes, const std::string& why);

  Channel channel_;
  bool local_;  // It listens on a path.
  const KeyCheck* key_check_;
  UserCheck* user_check_;
  zmq::socket_t socket_;
  UserCheck::Guarded guarded_;
  std::optional<Listeners> listeners_;  // With a key check.
  std::deque<zmq::message_t> frames_;
  std::map<Route, std::shared_ptr<UnsentBytes>> unsent_;
};

}  // namespace drainq::producer
