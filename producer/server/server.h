#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <zmq.hpp>

#include "common/limits.h"
#include "common/net/address.h"
#include "common/net/credentials.h"
#include "producer/store/store.h"

namespace drainq::producer {

struct ServerOptions {
  Address listen;
  std::optional<Credentials> credentials;
  StoreOpener open_store;
  std::chrono::milliseconds consumer_timeout = limits::default_consumer_timeout;
  std::chrono::milliseconds keep = std::chrono::days{7};
};

// The clients socket is also bound here, for threads that share the server's context.
inline constexpr const char* inproc_clients = "inproc://drainq-clients";

// The producer's sockets, and the loop that moves messages between them and the core.
class Server {
 public:
  // Binds the sockets and opens the store. Throws UsageError or StoreRefused.
  Server(zmq::context_t& context, ServerOptions options);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  Server(Server&&) = delete;
  Server& operator=(Server&&) = delete;

  // Serves until `stop`, then commits and sends what is owed. Throws StoreRefused.
  void run(const std::stop_token& stop);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace drainq::producer
