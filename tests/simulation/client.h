#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "drainq/client.pb.h"
#include "tests/simulation/network.h"
#include "tests/simulation/world.h"

namespace drainq::simulation {

// One connection to the clients socket. It sends each request again until there is an answer other
// than "not now".
class Client {
 public:
  using OnReply = std::function<void(const wire::Reply&)>;

  Client(World& world, Network& network, std::string name);

  void call(wire::Request request, OnReply on_reply);

  Socket& socket() { return socket_; }

 private:
  struct Call {
    std::string bytes;
    OnReply on_reply;
    Time patience;
    Time resend_at{};
  };

  void turn();
  void take(const std::string& bytes);

  World& world_;
  Alarm alarm_;
  Socket socket_;
  bool connected_ = false;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, Call> calls_;
};

}  // namespace drainq::simulation
