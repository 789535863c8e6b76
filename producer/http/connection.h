#pragma once

#include <cstddef>
#include <functional>

#include "producer/http/exchange.h"
#include "producer/http/paced_socket.h"
#include "producer/http/task.h"

namespace drainq::producer::http {

// What all connections share.
struct Traffic {
  // It may throw Refused, or UsageError for a bad request.
  std::function<Task<Response>(Request&)> respond;

  bool stopping = false;
  bool crowded = false;         // A new client is waiting for a connection to end.
  std::size_t in_progress = 0;  // Requests that came before the stop, until they are answered.
};

// Answers a client's HTTP/1.1 requests until the connection ends.
Task<> serve_connection(PacedSocket& socket, Traffic& traffic);

}  // namespace drainq::producer::http
