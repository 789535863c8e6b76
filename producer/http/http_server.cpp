#include "producer/http/http_server.h"

#include <malloc.h>

#include <stop_token>
#include <thread>

#include "common/log.h"
#include "producer/http/api.h"
#include "producer/http/conversation.h"
#include "producer/http/listener.h"
#include "producer/http/quota.h"

namespace drainq::producer {
namespace {

// Left to itself, glibc learns to keep even the largest blocks for reuse, in each of its arenas:
// with a thread for each connection, that would hold several times what large bodies may take.
void return_large_blocks_when_freed() {
#ifdef __GLIBC__
  constexpr int large = 4 * limits::mib;
  mallopt(M_MMAP_THRESHOLD, large);
  mallopt(M_TRIM_THRESHOLD, 2 * large);
#endif
}

}  // namespace

class HttpServer::Service {
 public:
  Service(zmq::context_t& context, const HttpOptions& options)
      : api_(context, options, stopping_.get_token(), released_.get_token()),
        listener_(options.listen, [this](http::Connection& connection) { serve(connection); }),
        thread_([this](const std::stop_token& stop) { listener_.run(stop); }) {
    return_large_blocks_when_freed();
    log().info("the dashboard and the HTTP API are at http://{}/", options.listen.text());
  }

  void release_server(std::chrono::milliseconds grace) {
    if (stopping_.request_stop()) stop_began_ = std::chrono::steady_clock::now();
    in_progress_.await_all_returned(stop_began_ + grace);
    released_.request_stop();
  }

  // The port stays open while the requests in progress end, so that the others are told why not.
  ~Service() { release_server(http::stop_grace); }

  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  Service(Service&&) = delete;
  Service& operator=(Service&&) = delete;

 private:
  void serve(http::Connection& connection) {
    bool late = false;
    http::Conversation conversation{
        connection, [&](const http::Request& request) { return api_.respond(request, late); }};
    while (const auto head = connection.await_head()) {
      // Counted first, so that the stop either waits for a request or has it refused.
      auto counted = in_progress_.take(1);
      late = stopping_.stop_requested();
      if (late) counted.reset();
      if (!conversation.answer(*head, late || listener_.crowded())) {
        counted.reset();
        connection.linger();
        return;
      }
    }
  }

  std::stop_source stopping_;
  std::stop_source released_;
  std::chrono::steady_clock::time_point stop_began_;
  http::Quota in_progress_{http::max_connections};
  http::Api api_;
  http::Listener listener_;
  std::jthread thread_;
};

HttpServer::HttpServer(zmq::context_t& context, const HttpOptions& options)
    : service_(std::make_unique<Service>(context, options)) {}

void HttpServer::release_server(std::chrono::milliseconds grace) {
  service_->release_server(grace);
}

HttpServer::~HttpServer() = default;

}  // namespace drainq::producer
