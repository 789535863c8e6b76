#pragma once

#include <memory>

#include "producer/access/keyring.h"
#include "producer/http/exchange.h"
#include "producer/http/http_server.h"

namespace drainq::producer::http {

// Finds out who asks: the holder of a token or, if there are none, anyone but another web page.
// What they may do is for the core to say.
class Guard {
 public:
  // Throws UsageError for an open API beyond loopback.
  explicit Guard(const HttpOptions& options);

  // Throws Refused.
  [[nodiscard]] Sender check(const Request& request) const;

 private:
  void check_site(const Request& request) const;

  std::shared_ptr<const Keyring> keyring_;
  bool any_host_;
};

}  // namespace drainq::producer::http
