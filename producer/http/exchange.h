#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "drainq/error.h"
#include "producer/http/quota.h"

namespace drainq::producer::http {

enum class Code : std::uint16_t {
  ok = 200,
  created = 201,
  bad_request = 400,
  unauthorized = 401,
  not_found = 404,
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

using Fields = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string_view method;  // HEAD comes as GET.
  std::string_view path;
  Fields query;
  std::string_view head;  // The request line and the headers, as they were sent.

  std::optional<std::size_t> body_bytes;  // Unknown for a chunked body.

  // Passes the body on, piece by piece. Throws Refused if it is malformed or cut short.
  std::function<void(const std::function<void(std::string_view)>&)> read_body;

  std::function<bool()> client_left;

  // The first header of that name, without decoding.
  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const;
};

struct Response {
  Code code = Code::ok;
  std::string body;
  std::string_view type = "application/json";
  Fields headers;
  Quota::Share memory;  // For a large body, until it has been sent.
};

// {"error":"…"}
Response error_response(Code code, std::string_view message);

bool equal_ignoring_case(std::string_view left, std::string_view right);

// `text` without the white space at its ends.
std::string_view trimmed(std::string_view text);

// Removes from `text` what comes before the first `separator`, and the separator. Returns the
// former.
std::string_view take_until(std::string_view& text, char separator);

// A whole decimal number, or nothing.
std::optional<std::uint64_t> parse_number(std::string_view text);

}  // namespace drainq::producer::http
