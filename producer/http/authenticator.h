#pragma once

#include <memory>
#include <optional>

#include "common/net/connection_owners.h"
#include "producer/access/keyring.h"
#include "producer/http/exchange.h"
#include "producer/http/http_server.h"

namespace drainq::producer::http {

// Finds out who asks: the holder of a token or, where none is needed, an allowed user, but not
// through a proxy or another site's page. What they may do is for the core to say.
class Authenticator {
 public:
  // Throws UsageError for an open API beyond loopback.
  explicit Authenticator(const HttpOptions& options);

  // Throws Refused.
  [[nodiscard]] Sender check(const Request& request) const;

 private:
  void check_user(const Request& request) const;
  void check_site(const Request& request) const;

  std::shared_ptr<const Keyring> keyring_;
  std::optional<AllowedUsers> users_;
  ConnectionOwners owners_;
};

}  // namespace drainq::producer::http
