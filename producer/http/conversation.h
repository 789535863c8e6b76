#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "producer/http/connection.h"
#include "producer/http/exchange.h"

namespace drainq::producer::http {

// HTTP/1.1 on one connection. cpp-httplib parses the requests and writes the responses.
class Conversation {
 public:
  // It may throw Refused, or UsageError for a bad request.
  using Handler = std::function<Response(const Request&)>;

  Conversation(Connection& connection, Handler handler);
  ~Conversation();
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;
  Conversation(Conversation&&) = delete;
  Conversation& operator=(Conversation&&) = delete;

  // Answers the request that Connection::await_head() found. Returns whether another may follow,
  // which it may not after the `last`.
  bool answer(std::string_view head, bool last);

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace drainq::producer::http
