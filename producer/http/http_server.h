#pragma once

#include <memory>
#include <string>
#include <zmq.hpp>

#include "common/address.h"

namespace drainq::producer {

struct HttpOptions {
  Address listen;
  std::string token_file;  // Empty for none.
  bool insecure = false;
};

// The HTTP API, the metrics and the dashboard: one more client of the Server that shares `context`.
class HttpServer {
 public:
  // Listens, and serves on threads of its own. Throws UsageError.
  HttpServer(zmq::context_t& context, const HttpOptions& options);

  // Stops gracefully, in 5 s at most. The Server must still be running.
  ~HttpServer();

  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  HttpServer(HttpServer&&) = delete;
  HttpServer& operator=(HttpServer&&) = delete;

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace drainq::producer
