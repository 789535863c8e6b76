#pragma once

#include <chrono>
#include <stop_token>
#include <string_view>
#include <zmq.hpp>

#include "drainq/client.pb.h"
#include "producer/http/core_client.h"
#include "producer/http/exchange.h"
#include "producer/http/guard.h"
#include "producer/http/http_server.h"
#include "producer/http/limits.h"
#include "producer/http/quota.h"

namespace drainq::producer::http {

// The routes, as static/openapi.json describes them. Any number of threads may use it.
class Api {
 public:
  // Waits for jobs end at `stopping`, and all other waits at `stopped`. Throws UsageError.
  Api(zmq::context_t& context, const HttpOptions& options, std::stop_token stopping,
      const std::stop_token& stopped);

  // `late` is for a request that came after the stop began. Throws Refused or UsageError.
  Response respond(const Request& request, bool late);

 private:
  Response health(bool late);
  Response readiness();
  Response metrics();
  Response status(const Request& request);
  Response submit(const Request& request, std::string_view queue);
  Response job(const Request& request, std::string_view id);
  Response change(const Request& request, std::string_view id, wire::Select::Action action);

  wire::StatusReport ask(const wire::Status& status, std::chrono::milliseconds patience);
  wire::Job ask(const wire::Show& show);
  wire::Job await_final(const Request& request, wire::Show show, std::chrono::milliseconds wait);
  Quota::Share reserve_memory(std::size_t bytes_each, std::size_t bodies = 1);

  Guard guard_;
  CoreClient core_;
  std::stop_token stopping_;
  std::stop_token stopped_;
  Quota waits_{max_waits};
  Quota medium_memory_{medium_bodies_bytes, max_memory_waits};
  Quota large_memory_{large_bodies_bytes, max_memory_waits};
};

}  // namespace drainq::producer::http
