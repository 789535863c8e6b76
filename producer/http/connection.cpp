// The one file that compiles Beast's parser.
#include "producer/http/connection.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <cstdint>
#include <exception>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "common/log.h"

namespace drainq::producer::http {
namespace {

namespace beast = boost::beast::http;
using boost::beast::iequals;

constexpr const char* doubtful_size =
    "give the body's size as one Content-Length, or send it in chunks";

Refused head_too_large() {
  return {Code::too_large,
          fmt::format("the URL or a header is over {} bytes, or all the headers are over {}",
                      max_line_bytes, max_head_bytes)};
}

class Connection final : public Peer {
 public:
  Connection(PacedSocket& socket, Traffic& traffic) : socket_(socket), traffic_(traffic) {}

  Task<> serve() {
    for (bool goes_on = true; goes_on;) {
      const bool has_head = co_await read_head();
      if (!has_head) co_return;

      // The stop either waits for a request or has it refused.
      Request request{.peer = *this, .late = traffic_.stopping};
      if (!request.late) ++traffic_.in_progress;
      Response response = co_await respond(request);
      // Unless the request was read whole, there is no telling where the next one begins.
      goes_on = framed_ && parser_->is_done() && parser_->keep_alive() && !request.late &&
                !traffic_.crowded && response.code != Code::unauthorized &&
                (!response.more || knows_chunks());
      const bool sent = co_await send(response, goes_on);
      if (!request.late) --traffic_.in_progress;
      if (!sent) co_return;
    }
    co_await socket_.linger();
  }

  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const override {
    for (const auto& field : parser_->get()) {
      if (iequals(field.name_string(), name)) return field.value();
    }
    return std::nullopt;
  }

  Task<bool> read_body(std::string& body, std::size_t most) override {
    if (body.empty() && !parser_->is_done()) {
      if (!iequals(header("Content-Encoding").value_or("identity"), "identity")) {
        throw UsageError{"the body is stored as it is sent: leave out Content-Encoding"};
      }
      if (knows_chunks() && iequals(header("Expect").value_or(""), "100-continue")) {
        co_await socket_.write("HTTP/1.1 100 Continue\r\n\r\n");
      }
    }
    parser_->eager(true);
    while (!parser_->is_done() && body.size() <= most) {
      bool well = true;
      if (!socket_.unread().empty()) {
        const std::size_t had = body.size();
        const std::size_t room = std::min(socket_.unread().size(), most + 1 - had);
        body.resize(had + room);
        auto& into = parser_->get().body();
        into.data = &body[had];
        into.size = room;
        parse();
        body.resize(body.size() - into.size);
        if (!error_ || error_ == beast::error::need_buffer || body.size() > most) continue;
        well = error_ == beast::error::need_more && socket_.unread().size() < max_head_bytes;
      }
      if (well) well = co_await socket_.fill();
      if (!well) throw UsageError{"the body was cut short, malformed or too slow in coming"};
    }
    co_return body.size() <= most;
  }

  [[nodiscard]] std::optional<uid_t> owner(const ConnectionOwners& owners) override {
    if (!owner_) owner_ = owners.of(socket_.fd());
    return owner_;
  }

  [[nodiscard]] bool has_left() override { return socket_.has_left(); }
  void watch(std::function<void()> tell) override { socket_.watch(std::move(tell)); }

 private:
  [[nodiscard]] bool knows_chunks() const { return parser_->get().version() >= 11; }

  std::size_t parse() {
    const std::size_t used = parser_->put(asio::buffer(socket_.unread()), error_);
    socket_.consume(used);
    return used;
  }

  // False if the client left or was too slow. A head that is wrong leaves its `error_`.
  Task<bool> read_head() {
    parser_.emplace();
    parser_->header_limit(max_head_bytes);
    parser_->body_limit(std::numeric_limits<std::uint64_t>::max());
    framed_ = false;
    socket_.rest();
    if (socket_.unread().empty()) {
      const bool began = co_await socket_.fill(max_idle);
      if (!began) co_return false;
      socket_.rest();
    }
    for (std::size_t used = 0;;) {
      // Some clients send a line end after a body.
      if (!parser_->got_some()) {
        const std::string_view unread = socket_.unread();
        const std::size_t blank = std::min(unread.find_first_not_of("\r\n"), unread.size());
        socket_.consume(blank);
        used += blank;
      }
      error_ = beast::error::need_more;
      if (!socket_.unread().empty()) used += parse();
      const bool unfinished = error_ == beast::error::need_more;
      if (used + (unfinished ? socket_.unread().size() : 0) > max_head_bytes) {
        error_ = beast::error::header_limit;
      }
      if (error_ != beast::error::need_more) co_return true;
      const bool got_more = co_await socket_.fill();
      if (!got_more) co_return false;
    }
  }

  // Where the head leaves any doubt about the body's end, the request is refused.
  void check_head() {
    if (error_ == beast::error::header_limit) throw head_too_large();
    if (error_ == beast::error::bad_content_length ||
        error_ == beast::error::bad_transfer_encoding) {
      throw UsageError{doubtful_size};
    }
    if (error_) {
      throw UsageError{"this is not a well-formed HTTP/1.1 request: " + error_.message()};
    }
    if (parser_->get().target().size() > max_line_bytes) throw head_too_large();
    int sizes = 0;
    int hosts = 0;
    for (const auto& field : parser_->get()) {
      if (field.name_string().size() + field.value().size() > max_line_bytes) {
        throw head_too_large();
      }
      const bool is_coding = field.name() == beast::field::transfer_encoding;
      if (is_coding || field.name() == beast::field::content_length) ++sizes;
      if (sizes > 1 || (is_coding && !iequals(field.value(), "chunked"))) {
        throw UsageError{doubtful_size};
      }
      if (is_coding && !knows_chunks()) {
        throw UsageError{"HTTP/1.0 has no chunks: give the body's size as Content-Length"};
      }
      if (field.name() != beast::field::host) continue;
      if (++hosts > 1) throw UsageError{"Host is given twice"};
      if (field.value() != good_host_) check_host(field.value());
      good_host_ = field.value();
    }
    if (hosts == 0 && parser_->get().version() >= 11) {
      throw UsageError{"an HTTP/1.1 request needs a Host header"};
    }
  }

  Task<Response> respond(Request& request) {
    try {
      check_head();
      framed_ = true;
      const auto& head = parser_->get();
      request.method = head.method() == beast::verb::head ? "GET" : head.method_string();
      request.host = header("Host");
      if (!parser_->chunked()) request.body_bytes = parser_->content_length().value_or(0);
      read_target(head.target(), request);
      co_return co_await traffic_.respond(request);
    } catch (const Refused& refusal) {
      co_return error_response(refusal.code(), refusal.what());
    } catch (const UsageError& error) {
      co_return error_response(Code::bad_request, error.what());
    } catch (const std::exception& error) {
      log().error("an HTTP request failed: {}", error.what());
      co_return error_response(Code::unavailable, error.what());
    }
  }

  Task<bool> send(Response& response, bool keep_alive) {
    const bool head_only = parser_->get().method() == beast::verb::head;
    std::string framing;
    if (!response.more) {
      framing = fmt::format("Content-Length: {}\r\n", response.content().size());
    } else if (knows_chunks()) {
      framing = "Transfer-Encoding: chunked\r\n";
    }
    std::string lead;
    lead.reserve(256);
    append_head(lead, response, framing, keep_alive);
    socket_.rest();
    if (head_only) co_return co_await socket_.write(lead);

    // Other connections get their turn at each write.
    for (bool more = static_cast<bool>(response.more);;) {
      if (response.more && knows_chunks()) {
        if (!response.body.empty()) {
          lead += fmt::format("{:x}\r\n", response.body.size());
          response.body += "\r\n";
        }
        if (!more) response.body += "0\r\n\r\n";
      }
      const bool sent = co_await socket_.write(lead, response.content());
      if (!sent || !more) co_return sent;
      lead.clear();
      response.body.clear();
      more = response.more(response.body);
    }
  }

  PacedSocket& socket_;
  Traffic& traffic_;
  std::optional<uid_t> owner_;
  std::string good_host_;  // That of the last request, which need not be parsed again.

  // Of the request in hand.
  std::optional<beast::request_parser<beast::buffer_body>> parser_;
  boost::system::error_code error_;
  bool framed_ = false;  // Its head says beyond doubt where it ends.
};

}  // namespace

Task<> serve_connection(PacedSocket& socket, Traffic& traffic) {
  Connection connection{socket, traffic};
  co_await connection.serve();
}

}  // namespace drainq::producer::http
