#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <zmq.hpp>

#include "common/limits.h"
#include "common/net/address.h"
#include "producer/access/allowed_users.h"
#include "producer/access/keyring.h"
#include "producer/server/mailbox.h"
#include "producer/store/store.h"

namespace drainq::producer {

struct ServerOptions {
  Address listen;
  // After its reload, wake the server through `mailbox`.
  std::shared_ptr<const Keyring> keyring = std::make_shared<Keyring>();
  std::optional<AllowedUsers> users = AllowedUsers{};  // Where there are no keys. Empty for anyone.
  StoreOpener open_store;
  std::chrono::milliseconds consumer_timeout = limits::default_consumer_timeout;
  std::chrono::milliseconds keep = std::chrono::days{7};
  bool quarantines = true;
  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();  // For clients in this process.
};

// The producer's sockets, and the loop that moves messages between them and the core.
class Server {
 public:
  // Binds the sockets and opens the store. `context` has one I/O thread, and no other Server.
  // Throws UsageError or StoreRefused.
  Server(zmq::context_t& context, ServerOptions options);
  ~Server();

  // Serves until `stop`, then commits and sends what is owed. Throws StoreRefused. It needs a
  // thread of its own, on which it blocks signals.
  void run(const std::stop_token& stop);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace drainq::producer
