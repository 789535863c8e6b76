#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/net/connection_owners.h"
#include "common/pinned.h"
#include "drainq/error.h"
#include "producer/core/principal.h"
#include "producer/http/quota.h"
#include "producer/http/task.h"

namespace drainq::producer::http {

enum class Code : std::uint16_t {
  ok = 200,
  created = 201,
  bad_request = 400,
  unauthorized = 401,
  forbidden = 403,
  not_found = 404,
  wrong_method = 405,
  conflict = 409,
  too_large = 413,
  unavailable = 503,
};

// Ends a request with an error.
class Refused : public Error {
 public:
  Refused(Code code, const std::string& message) : Error(message), code_(code) {}

  [[nodiscard]] Code code() const { return code_; }

 private:
  Code code_;
};

struct Response {
  Code code = Code::ok;
  std::string body;
  std::string_view type = "application/json";
  std::string headers;     // Whole lines.
  std::string_view fixed;  // In place of `body`: bytes of the program's own, which need no copy.

  [[nodiscard]] std::string_view content() const { return fixed.empty() ? body : fixed; }

  // For a body that is made as it is sent: appends the next part, and returns false with the last.
  std::function<bool(std::string&)> more;
};

// What a route may ask of the connection that its request came on.
class Peer : Pinned {
 public:
  virtual ~Peer() = default;

  // The first header of that name.
  [[nodiscard]] virtual std::optional<std::string_view> header(std::string_view name) const = 0;

  // Appends to `body` until that is whole, which it returns, or has one byte more than `most`.
  // Throws UsageError if it is malformed or cut short.
  virtual Task<bool> read_body(std::string& body, std::size_t most) = 0;

  // The user who has made the connection. `owners` is asked only until it has told.
  [[nodiscard]] virtual std::optional<uid_t> owner(const ConnectionOwners& owners) = 0;

  [[nodiscard]] virtual bool has_left() = 0;

  // Until the next call, `tell` is called if the client leaves. It may be empty.
  virtual void watch(std::function<void()> tell) = 0;
};

struct Route;

struct Request {
  Peer& peer;
  std::string_view method;  // HEAD comes as GET.
  std::optional<std::string> host;
  std::string path;
  std::vector<std::pair<std::string, std::string>> query;
  std::optional<std::size_t> body_bytes;  // Unknown for a chunked body.
  bool late = false;                      // It came after the stop began.
  const Route* route = nullptr;
  std::string_view subject;  // What stands in the path for the route's braces.
  Quota::Share memory;       // For a body that is not tiny, until the response has been sent.
  Sender sender;             // The holder of its token, if it needs one.

  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const {
    return peer.header(name);
  }

  [[nodiscard]] std::optional<std::string_view> parameter(std::string_view name) const;

  // Throws UsageError for a value of another kind. An absent one is false.
  [[nodiscard]] bool flag(std::string_view name) const;
};

// Sets the path and the query, and the host if `target` is an absolute URL. Throws UsageError.
void read_target(std::string_view target, Request& request);

// Throws UsageError unless it is a host with or without a port, or is empty.
void check_host(std::string_view host);

// {"error":"…"}
Response error_response(Code code, std::string_view message);

// The status line and the headers. `framing` is the line that says where the body ends, if any.
void append_head(std::string& out, const Response& response, std::string_view framing,
                 bool keep_alive);

// For a message: printable, and not too long.
std::string shown(std::string_view text);

// A whole decimal number, and `true` or `false`. They throw a UsageError that begins with `what`.
std::uint64_t parse_number(std::string_view what, std::string_view text);
bool parse_flag(std::string_view what, std::string_view text);

}  // namespace drainq::producer::http
