#include "producer/http/conversation.h"

#include <httplib.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <string>
#include <utility>

#include "common/log.h"

namespace drainq::producer::http {

// What cpp-httplib sees of a Connection. It would read a line of any length, so it gets only the
// bytes that it is allowed; and it writes a response in pieces, which leave here in one packet.
class MeteredStream final : public httplib::Stream {
 public:
  explicit MeteredStream(Connection& connection) : connection_(connection) {}

  void allow(std::size_t bytes) { allowed_ = bytes; }

  [[nodiscard]] bool at_blank_line() const { return last_four_ == 0x0d0a0d0a; }

  bool flush() {
    failed_ = failed_ || !connection_.write(pending_);
    pending_.clear();
    return !failed_;
  }

  // NOLINTBEGIN(modernize-use-override): which of these are virtual depends on the version.
  ssize_t read(char* into, size_t size) {
    const std::string_view bytes =
        allowed_ > 0 ? connection_.read(std::min(size, allowed_)) : std::string_view{};
    if (bytes.empty()) last_four_ = 0;
    for (const char byte : bytes.substr(bytes.size() - std::min(bytes.size(), sizeof last_four_))) {
      last_four_ = (last_four_ << 8U) | static_cast<unsigned char>(byte);
    }
    allowed_ -= bytes.size();
    return static_cast<ssize_t>(bytes.copy(into, size));
  }

  ssize_t write(const char* bytes, size_t size) {
    if (size <= small_body_bytes) {
      pending_.append(bytes, size);
    } else {
      failed_ = !flush() || !connection_.write({bytes, size});
    }
    return failed_ ? -1 : static_cast<ssize_t>(size);
  }

  [[nodiscard]] bool is_readable() const { return true; }
  [[nodiscard]] bool is_writable() const { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}

  // cpp-httplib would only refuse a descriptor that is too high for select().
  [[nodiscard]] socket_t socket() const { return INVALID_SOCKET; }

  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  [[nodiscard]] bool wait_readable() const { return true; }
  [[nodiscard]] bool wait_writable() const { return true; }
  [[nodiscard]] time_t duration() const { return 0; }
  // NOLINTEND(modernize-use-override)

 private:
  Connection& connection_;
  std::size_t allowed_ = 0;
  std::uint32_t last_four_ = 0;
  std::string pending_;
  bool failed_ = false;
};

namespace {

// Only this way to cpp-httplib's decoder has the same name in all of its versions.
std::string decode_query_text(std::string_view text) {
  std::string field = "text=";
  for (const char c : text) field += c == '=' ? "%3D" : std::string{c};
  httplib::Params params;
  httplib::detail::parse_query_text(field, params);
  return params.begin()->second;
}

// cpp-httplib's own reading would cut a value at its second "=", as in base64.
Fields parse_query(std::string_view target) {
  Fields fields;
  take_until(target, '?');
  while (!target.empty()) {
    std::string_view value = take_until(target, '&');
    if (value.empty()) continue;
    const std::string_view name = take_until(value, '=');
    fields.emplace_back(decode_query_text(name), decode_query_text(value));
  }
  return fields;
}

constexpr const char* doubtful_size =
    "give the body's size as one Content-Length, or send it in chunks";

// Nothing for a chunked body. Where the headers leave any doubt, the request is refused.
std::optional<std::size_t> declared_body_bytes(const httplib::Request& request) {
  const std::size_t lengths = request.get_header_value_count("Content-Length");
  const std::size_t codings = request.get_header_value_count("Transfer-Encoding");
  if (lengths + codings == 0) return 0;
  if (lengths + codings == 1) {
    if (equal_ignoring_case(request.get_header_value("Transfer-Encoding"), "chunked")) return {};
    if (const auto bytes = parse_number(request.get_header_value("Content-Length"))) return bytes;
  }
  throw UsageError{doubtful_size};
}

bool has_overlong_line(std::string_view head) {
  while (!head.empty()) {
    if (take_until(head, '\n').size() >= CPPHTTPLIB_HEADER_MAX_LENGTH) return true;
  }
  return false;
}

}  // namespace

class Conversation::Engine : public httplib::Server {
 public:
  Engine(Connection& connection, Conversation::Handler handler)
      : connection_(connection), stream_(connection), handler_(std::move(handler)) {
    set_default_headers({{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}});
    set_pre_routing_handler([this](const httplib::Request& in, httplib::Response& out) {
      const bool has_body = in.has_header("Transfer-Encoding") ||
                            parse_number(in.get_header_value("Content-Length")) > 0U;
      if (in.method == "POST" && has_body) return HandlerResponse::Unhandled;
      respond(in, out, nullptr);
      return HandlerResponse::Handled;
    });
    Post("/", [this](const httplib::Request& in, httplib::Response& out,
                     const httplib::ContentReader& reader) { respond(in, out, &reader); });
    set_error_handler(Server::Handler{[this](const httplib::Request& in, httplib::Response& out) {
      if (out.body.empty()) send(unparsed(in, out.status), out);
    }});
    set_post_routing_handler([this](const httplib::Request&, httplib::Response& out) {
      for (const char* name : {"Accept-Ranges", "Connection", "Keep-Alive"})
        out.headers.erase(name);
      out.set_header("Connection", goes_on() ? "keep-alive" : "close");
    });
  }

  bool answer(std::string_view head, bool last) {
    head_ = head;
    last_ = last;
    read_whole_ = false;
    stream_.allow(head.size());
    const bool sent = process(*this) && stream_.flush();
    memory_.reset();
    return sent && goes_on();
  }

 private:
  // Version 0.18 added the addresses.
  template <class Self>
  static bool process(Self& self) {
    const auto setup = [&self](httplib::Request& in) { self.prepare(in); };
    if constexpr (requires { self.process_request(self.stream_, false, self.last_, nullptr); }) {
      return self.process_request(self.stream_, false, self.last_, setup);
    } else {
      return self.process_request(self.stream_, "", 0, "", 0, false, self.last_, setup);
    }
  }

  // Hides what would make cpp-httplib parse the body as a form, ask for a body that is going to be
  // refused, compress or slice the response, or match a long path with a regular expression.
  void prepare(httplib::Request& in) {
    for (const char* name : {"Content-Type", "Expect", "Accept-Encoding"}) in.headers.erase(name);
    in.ranges.clear();
    path_ = std::exchange(in.path, "/");
  }

  [[nodiscard]] bool goes_on() const { return read_whole_ && !last_; }

  [[nodiscard]] Response unparsed(const httplib::Request& in, int status) const {
    if (in.has_header("Content-Length") && in.has_header("Transfer-Encoding")) {
      return error_response(Code::bad_request, doubtful_size);
    }
    constexpr int target_too_long = 414;
    if (status != target_too_long && head_.size() < max_head_bytes && !has_overlong_line(head_)) {
      return error_response(Code::bad_request, "this is not a well-formed HTTP/1.1 request");
    }
    return error_response(
        Code::too_large,
        fmt::format("the URL or a header is over {} bytes, or all the headers are over {}",
                    CPPHTTPLIB_REQUEST_URI_MAX_LENGTH, max_head_bytes));
  }

  void respond(const httplib::Request& in, httplib::Response& out,
               const httplib::ContentReader* reader) {
    try {
      Request request{.method = in.method == "HEAD" ? "GET" : std::string_view{in.method},
                      .path = path_,
                      .query = parse_query(in.target),
                      .head = head_,
                      .body_bytes = declared_body_bytes(in),
                      .client_left = [this] { return connection_.client_left(); }};
      request.read_body = [&](const auto& receive) {
        if (reader != nullptr) read_body(request, *reader, receive);
      };
      read_whole_ = request.body_bytes == 0U;
      send(handler_(request), out);
    } catch (const Refused& refusal) {
      send(error_response(refusal.code(), refusal.what()), out);
    } catch (const UsageError& error) {
      send(error_response(Code::bad_request, error.what()), out);
    } catch (const std::exception& error) {
      log().error("an HTTP request failed: {}", error.what());
      send(error_response(Code::unavailable, error.what()), out);
    }
  }

  void read_body(const Request& request, const httplib::ContentReader& reader,
                 const std::function<void(std::string_view)>& receive) {
    if (!equal_ignoring_case(request.header("Content-Encoding").value_or("identity"), "identity")) {
      throw UsageError{"the body is stored as it is sent: leave out Content-Encoding"};
    }
    if (equal_ignoring_case(request.header("Expect").value_or(""), "100-continue")) {
      connection_.write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    stream_.allow(max_head_bytes);
    const bool read = reader([&](const char* bytes, std::size_t size) {
      const auto before = Connection::Clock::now();
      receive({bytes, size});
      if (Connection::Clock::now() - before > glance) connection_.forgive_lag();
      stream_.allow(max_head_bytes);
      return true;
    });
    // cpp-httplib takes a chunk that ends wrongly for the end of the body.
    read_whole_ = read && (request.body_bytes || stream_.at_blank_line());
    if (!read_whole_) throw UsageError{"the body was cut short, malformed or too slow in coming"};
  }

  void send(Response response, httplib::Response& out) {
    out.status = static_cast<int>(response.code);
    out.body = std::move(response.body);
    out.set_header("Content-Type", std::string{response.type});
    out.headers.insert(response.headers.begin(), response.headers.end());
    memory_ = std::move(response.memory);
    connection_.forgive_lag();
  }

  Connection& connection_;
  MeteredStream stream_;
  Conversation::Handler handler_;

  // Of the request in hand.
  std::string head_;
  std::string path_;
  bool last_ = false;
  bool read_whole_ = false;  // Otherwise there is no telling where the next one begins.
  Quota::Share memory_;
};

Conversation::Conversation(Connection& connection, Handler handler)
    : engine_(std::make_unique<Engine>(connection, std::move(handler))) {}

Conversation::~Conversation() = default;

bool Conversation::answer(std::string_view head, bool last) { return engine_->answer(head, last); }

}  // namespace drainq::producer::http
