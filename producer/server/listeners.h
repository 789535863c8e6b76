#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>
#include <zmq.hpp>

#include "common/net/address.h"
#include "common/os/descriptor.h"

namespace drainq::producer {

// Binds a socket that has keys. ZeroMQ fixes a listener's key when it is bound, and can close a
// connection only along with its listener. So each key has a listener of its own, and they share
// the port. We hold their descriptors too, so that the port is never free meanwhile.
class Listeners {
 public:
  // The host of `address` is not a name.
  Listeners(zmq::socket_t& socket, Address address)
      : socket_(socket), address_(std::move(address)) {}

  // Returns whether it has closed all connections, which it does if a key is gone or it is asked
  // to. Throws zmq::error_t.
  bool answer_with(std::vector<std::string> secret_keys, bool close_connections);

 private:
  [[nodiscard]] Descriptor open() const;
  void bind(const std::string& secret_key, const Descriptor& listener);

  zmq::socket_t& socket_;
  Address address_;
  std::map<std::string, Descriptor> by_secret_key_;  // For a Unix socket, with no descriptor.
};

}  // namespace drainq::producer
