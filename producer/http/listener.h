#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <stop_token>
#include <thread>

#include "common/net/address.h"
#include "common/os/descriptor.h"
#include "producer/http/connection.h"

namespace drainq::producer::http {

// Accepts connections and gives each a thread. When all are taken, the client that lags most makes
// room. (cpp-httplib's own loop has a fixed pool, which a few slow or idle clients can fill.)
class Listener {
 public:
  using Serve = std::function<void(Connection&)>;

  // Throws UsageError.
  Listener(const Address& address, Serve serve);

  // Whether a new client is waiting for a connection to end.
  [[nodiscard]] bool crowded() const { return crowded_; }

  // Accepts until `stop`, then drops every connection and joins its thread.
  void run(const std::stop_token& stop);

 private:
  struct Client {
    explicit Client(Descriptor socket) : connection(std::move(socket)) {}

    Connection connection;
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  bool admit();
  void drop_slowest();

  Descriptor socket_;
  Serve serve_;
  Wakeup wakeup_;
  std::atomic<bool> crowded_ = false;
  std::list<Client> clients_;
};

}  // namespace drainq::producer::http
