#pragma once

#include <arpa/inet.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <boost/beast/core/string.hpp>
#include <memory>
#include <optional>
#include <string>

#include "common/log.h"
#include "common/net/connection_owners.h"
#include "common/text/text.h"
#include "producer/access/access_list.h"
#include "producer/access/keyring.h"
#include "producer/http/exchange.h"
#include "producer/http/http_server.h"

namespace drainq::producer::http {

using boost::beast::iequals;

// Whether `host`, as in a Host header, is one that no stranger's DNS can point at this machine.
inline bool is_fixed_host(std::string_view host) {
  if (host.starts_with('[')) return true;
  const std::string name{take_until(host, ':')};
  in_addr address{};
  return iequals(name, "localhost") || name.ends_with(".localhost") ||
         inet_pton(AF_INET, name.c_str(), &address) == 1;
}

inline bool is_forwarded(const Request& request) {
  constexpr std::array marks{"Forwarded",         "Via",      "X-Forwarded-For", "X-Forwarded-Host",
                             "X-Forwarded-Proto", "X-Real-IP"};
  return std::ranges::any_of(marks,
                             [&](const char* name) { return request.header(name).has_value(); });
}

inline constexpr std::string_view make_a_token =
    "`drainq keygen DIR --add NAME --role ROLE --token` makes one";

// Finds out who asks: the holder of a token or, where none is needed, an allowed user, but not
// through a proxy or another site's page. What they may do is for the core to say.
class Authenticator {
 public:
  // Throws UsageError for an open API beyond loopback.
  explicit Authenticator(const HttpOptions& options)
      : keyring_(options.keyring), users_(options.users) {
    const auto keys = keyring_->keys();
    if (keys->needs_token && keys->by_token_digest.empty()) {
      log().warn("with keys HTTP needs a token, and there is none: {}", make_a_token);
    }
    if (keys->needs_token || options.listen.is_local() || !users_) return;
    throw UsageError{fmt::format(
        "--http {} can be reached from other machines: add --http-token-file FILE, or --insecure "
        "to let anyone there submit and read jobs",
        options.listen.text())};
  }

  // Throws Refused.
  [[nodiscard]] Sender check(const Request& request) const {
    const auto keys = keyring_->keys();
    if (!keys->needs_token) {
      if (users_) check_user(request);
      check_site(request);
      return nullptr;
    }
    std::string_view given = request.header("Authorization").value_or("");
    if (!iequals(take_until(given, ' '), "Bearer")) {
      throw Refused{Code::unauthorized,
                    fmt::format("send a token as `Authorization: Bearer TOKEN`; {}", make_a_token)};
    }
    // How long it takes to compare hashes tells nothing of a token.
    const auto found = keys->by_token_digest.find(token_digest(trim(given)));
    if (found == keys->by_token_digest.end()) {
      throw Refused{
          Code::unauthorized,
          "this token is neither in the producer's --http-token-file nor in its access list"};
    }
    return found->second;
  }

 private:
  void check_user(const Request& request) const {
    // The connection's owner is then the proxy's, and says nothing of who asks.
    if (is_forwarded(request)) {
      throw Refused{
          Code::unauthorized,
          "a request that a proxy has forwarded needs a token, and this producer has none: "
          "start `drainq serve` with --http-token-file FILE, or with --insecure to admit "
          "anyone"};
    }
    if (const auto why = users_->refusal(request.peer.owner(owners_)); !why.empty()) {
      throw Refused{Code::forbidden, why};
    }
  }

  // A browser names the page in Origin whenever it posts. A page whose own name has been pointed at
  // this machine passes for ours, except by that name, and by not being able to use HTTPS.
  void check_site(const Request& request) const {
    const std::string host{request.host.value_or("localhost")};
    const auto origin = request.header("Origin");
    const bool proxied = origin && *origin == "https://" + host;
    if (origin && !proxied && origin != "http://" + host) {
      throw UsageError{fmt::format("a page from {} may not use this producer", shown(*origin))};
    }
    if (!is_fixed_host(host) && (users_ || (origin && !proxied))) {
      throw UsageError{
          fmt::format("without --http-token-file, reach this producer as localhost or by "
                      "its IP address, not as {}",
                      shown(host))};
    }
  }

  std::shared_ptr<const Keyring> keyring_;
  std::optional<AllowedUsers> users_;
  ConnectionOwners owners_;
};

}  // namespace drainq::producer::http
