#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <cstddef>
#include <functional>
#include <memory>

#include "producer/http/exchange.h"
#include "producer/http/limits.h"
#include "producer/http/task.h"

namespace drainq::producer::http {

namespace asio = boost::asio;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

// What all connections share.
struct Traffic {
  // It may throw Refused, or UsageError for a bad request.
  std::function<Task<Response>(Request&)> respond;

  bool stopping = false;
  bool crowded = false;         // A new client is waiting for a connection to end.
  std::size_t in_progress = 0;  // Requests that came before the stop, until they are answered.
};

// HTTP/1.1 on one client's socket. Every wait on it is bounded by how far the client lags behind
// the least rate that it must keep, so dripping bytes buys no more time than silence does.
class Connection {
 public:
  Connection(Socket socket, Traffic& traffic);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  Connection(Connection&&) = delete;
  Connection& operator=(Connection&&) = delete;

  // Answers requests until the connection ends.
  Task<> serve();

  // Zero unless we are waiting for the client.
  [[nodiscard]] Clock::duration lag(Clock::time_point now) const;

  // Ends the present wait if the client lags too far.
  void check_lag(Clock::time_point now);

  // Frees the descriptor at once.
  void drop();

 private:
  class Conversation;
  std::unique_ptr<Conversation> conversation_;
};

}  // namespace drainq::producer::http
