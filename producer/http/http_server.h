#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "common/net/address.h"
#include "producer/access/allowed_users.h"
#include "producer/access/keyring.h"
#include "producer/server/mailbox.h"

namespace drainq::producer {

struct HttpOptions {
  Address listen;
  std::shared_ptr<const Keyring> keyring = std::make_shared<Keyring>();
  // Where no token is needed. Empty for anyone.
  std::optional<AllowedUsers> users = AllowedUsers{};
};

// The HTTP API, the metrics and the dashboard: one more client of the Server that has `mailbox`.
class HttpServer {
 public:
  // Listens, and serves on threads of its own. Throws UsageError.
  HttpServer(Mailbox& mailbox, const HttpOptions& options);

  // Begins the stop, and gives the requests in progress up to `grace` to use the Server, which may
  // then go. Those that need it later are refused.
  void release_server(std::chrono::milliseconds grace);

  // Waits for the requests in progress, until 5 s at most after the stop began.
  ~HttpServer();

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace drainq::producer
