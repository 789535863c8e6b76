#include "producer/http/exchange.h"

#include <strings.h>

#include <algorithm>
#include <charconv>

#include "common/text/json.h"

namespace drainq::producer::http {

// cpp-httplib percent-decodes header values, which would change a token or an idempotency key.
std::optional<std::string_view> Request::header(std::string_view name) const {
  std::string_view rest = head;
  take_until(rest, '\n');
  while (!rest.empty()) {
    std::string_view line = take_until(rest, '\n');
    if (equal_ignoring_case(take_until(line, ':'), name)) return trimmed(line);
  }
  return std::nullopt;
}

Response error_response(Code code, std::string_view message) {
  Response response{.code = code, .body = R"({"error":)"};
  append_json_string(response.body, message);
  response.body += "}\n";
  if (code == Code::unauthorized) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (code == Code::unavailable) response.headers.emplace_back("Retry-After", "1");
  return response;
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  return left.size() == right.size() &&
         (left.empty() || strncasecmp(left.data(), right.data(), left.size()) == 0);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::optional<std::uint64_t> parse_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace drainq::producer::http
