#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "tests/support/cluster.h"

namespace drainq::test {

struct HttpReply {
  int status = 0;  // 0 if the connection ended first.
  std::string head;
  std::string body;

  [[nodiscard]] Json json() const { return Json::parse(body); }
  [[nodiscard]] std::string error() const { return json().at("error"); }
};

// A connection on which a test decides every byte, and when it is sent.
class HttpSocket {
 public:
  explicit HttpSocket(const Address& address) : socket_(connect_to(address)) {}

  static std::string head(const std::string& route, const Args& headers = {}) {
    std::string text = route + " HTTP/1.1\r\n";
    for (const std::string& header : headers) text += header + "\r\n";
    if (!contains(text, "\r\nHost:")) text += "Host: localhost\r\n";
    return text + "\r\n";
  }

  bool send(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t sent = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent < 0) return false;
      bytes.remove_prefix(sent);
    }
    return true;
  }

  void request(const std::string& route, const std::string& body = {}, Args headers = {}) {
    if (!body.empty()) headers.push_back("Content-Length: " + std::to_string(body.size()));
    send(head(route, headers) + body);
  }

  void end_sending() { shutdown(socket_.get(), SHUT_WR); }

  // Whether a reply has begun or the connection has ended.
  [[nodiscard]] bool has_news(std::chrono::milliseconds wait = {}) const {
    pollfd item{socket_.get(), POLLIN, 0};
    return !unread_.empty() || ::poll(&item, 1, static_cast<int>(wait.count())) > 0;
  }

  HttpReply reply() {
    constexpr std::string_view length = "Content-Length: ";
    const std::string top = take_through("\r\n\r\n");
    if (top.empty()) return {};
    HttpReply whole{std::stoi(top.substr(top.find(' '))), top, {}};
    if (contains(top, length)) {
      const std::size_t bytes = std::stoul(top.substr(top.find(length) + length.size()));
      if (!await_bytes(bytes)) return {};
      whole.body = take(bytes);
    }
    for (bool more = contains(top, "Transfer-Encoding: chunked"); more;) {
      const std::string line = take_through("\r\n");
      const std::size_t bytes = line.empty() ? 0 : std::stoul(line, nullptr, 16);
      if (line.empty() || !await_bytes(bytes + 2)) return {};
      whole.body += take(bytes);
      if (take(2) != "\r\n") return {};
      more = bytes > 0;
    }
    return whole;
  }

  // Empty if the connection ends first.
  std::string take_through(std::string_view end) {
    while (!contains(unread_, end)) {
      if (!receive()) return {};
    }
    return take(unread_.find(end) + end.size());
  }

 private:
  bool await_bytes(std::size_t bytes) {
    while (unread_.size() < bytes) {
      if (!receive()) return false;
    }
    return true;
  }

  bool receive() {
    std::array<char, 65536> buffer{};
    pollfd item{socket_.get(), POLLIN, 0};
    if (::poll(&item, 1, std::chrono::milliseconds{patience}.count()) <= 0) return false;
    const ssize_t got = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (got > 0) unread_.append(buffer.data(), got);
    return got > 0;
  }

  std::string take(std::size_t bytes) {
    std::string taken = unread_.substr(0, bytes);
    unread_.erase(0, bytes);
    return taken;
  }

  Descriptor socket_;
  std::string unread_;
};

// A cluster whose producer serves HTTP. A route is a method and a target: "GET /healthz".
class HttpCluster : public Cluster {
 public:
  explicit HttpCluster(const Args& args = {}, const ProcessOptions& options = {}) {
    start_producer(join({"--http", ports.spare().text()}, args), options);
  }

  [[nodiscard]] HttpSocket connect() const { return HttpSocket{ports.spare()}; }

  HttpReply http(const std::string& route, const std::string& body = {}, const Args& headers = {}) {
    HttpSocket socket = connect();
    socket.request(route, body, headers);
    return socket.reply();
  }

  // Returns the new job's path.
  std::string post_job(const std::string& payload, const std::string& query = {}) {
    return "/v1/jobs/" + http("POST /v1/queues/q/jobs" + query, payload).json().at("id").dump();
  }

  std::uint64_t waiting() {
    const Json queues = http("GET /v1/status").json().at("queues");
    return queues.empty() ? 0 : queues.at(0).at("waiting").get<std::uint64_t>();
  }
};

}  // namespace drainq::test
