#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "producer/http/exchange.h"
#include "producer/http/http_server.h"

namespace drainq::producer::http {

// Decides who may use the API: whoever has the token or, without one, anyone but another web page.
class Guard {
 public:
  // Throws UsageError for a bad token file, and for an open API beyond loopback.
  explicit Guard(const HttpOptions& options);

  // Throws Refused.
  void check(const Request& request) const;

 private:
  // Comparing hashes hides the token's length too.
  using Digest = std::array<unsigned char, 32>;
  static Digest digest(std::string_view token);

  void check_token(const Request& request) const;
  void check_site(const Request& request) const;

  std::optional<Digest> token_;
  bool any_host_;
};

}  // namespace drainq::producer::http
