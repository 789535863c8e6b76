#include "producer/http/exchange.h"

#include <spdlog/fmt/chrono.h>
#include <spdlog/fmt/fmt.h>

#include <boost/beast/http/status.hpp>
#include <ctime>

#include "common/text/json.h"
#include "common/text/text.h"

namespace drainq::producer::http {
namespace {

const std::string& date_now() {
  thread_local std::time_t second = 0;
  thread_local std::string text;
  if (const std::time_t now = std::time(nullptr); std::exchange(second, now) != now) {
    text = fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", fmt::gmtime(now));
  }
  return text;
}

}  // namespace

std::optional<std::string_view> Request::parameter(std::string_view name) const {
  for (const auto& [given, value] : query) {
    if (given == name) return value;
  }
  return std::nullopt;
}

bool Request::flag(std::string_view name) const {
  return parse_flag(name, parameter(name).value_or("false"));
}

Response error_response(Code code, std::string_view message) {
  Response response{.code = code, .body = R"({"error":)"};
  append_json_string(response.body, message);
  response.body += "}\n";
  if (code == Code::unauthorized) response.headers = "WWW-Authenticate: Bearer\r\n";
  if (code == Code::unavailable) response.headers = "Retry-After: 1\r\n";
  return response;
}

void append_head(std::string& out, const Response& response, std::string_view framing,
                 bool keep_alive) {
  const auto code = static_cast<unsigned>(response.code);
  out.append("HTTP/1.1 ")
      .append(std::to_string(code) + ' ')
      .append(obsolete_reason(boost::beast::http::int_to_status(code)))
      .append("\r\nDate: ")
      .append(date_now())
      .append("\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nContent-Type: ")
      .append(response.type)
      .append(keep_alive ? "\r\nConnection: keep-alive\r\n" : "\r\nConnection: close\r\n")
      .append(response.headers)
      .append(framing)
      .append("\r\n");
}

std::string shown(std::string_view text) { return printable(text, limits::name_bytes); }

std::uint64_t parse_number(std::string_view what, std::string_view text) {
  if (const auto number = read_number<std::uint64_t>(text)) return *number;
  throw UsageError{fmt::format("{} is a number, not '{}'", what, shown(text))};
}

bool parse_flag(std::string_view what, std::string_view text) {
  if (text == "true" || text == "false") return text == "true";
  throw UsageError{fmt::format("{} is true or false, not '{}'", what, shown(text))};
}

}  // namespace drainq::producer::http
