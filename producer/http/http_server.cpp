#include "producer/http/http_server.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <future>
#include <optional>
#include <thread>
#include <utility>

#include "common/log.h"
#include "producer/http/authenticator.h"
#include "producer/http/backend.h"
#include "producer/http/core_link.h"
#include "producer/http/listener.h"
#include "producer/http/route.h"

namespace drainq::producer {

namespace asio = boost::asio;

// One thread serves every connection. It never waits for the core, so the probes and the dashboard
// answer whatever the store does.
class HttpServer::Service {
 public:
  Service(Mailbox& mailbox, const HttpOptions& options)
      : authenticator_(options),
        mailbox_(mailbox),
        core_(mailbox),
        backend_(core_, room_ * http::max_waits / http::max_connections,
                 [this](std::function<void()> work, std::coroutine_handle<> caller) {
                   asio::post(helper_, [this, job = std::move(work), caller] {
                     job();
                     asio::post(io_, [caller] { caller.resume(); });
                   });
                 }),
        traffic_{[this](http::Request& request) {
          return start_route(backend_, authenticator_, request);
        }},
        listener_(io_, options.listen, room_, traffic_) {
    mailbox_.set_bell([this] { asio::post(io_, [this] { core_.collect(); }); });
    thread_ = std::jthread{[this] { run(); }};
    log().info("the dashboard and the HTTP API are at http://{}/", options.listen.text());
  }

  void release_server(std::chrono::milliseconds grace) {
    if (!stop_began_) {
      stop_began_ = http::Clock::now();
      asio::post(io_, [this] {
        traffic_.stopping = true;
        backend_.end_waits();
      });
    }
    when_drained_.wait_until(*stop_began_ + grace);
    asio::post(io_, [this] {
      core_.close();
      backend_.wake_memory_waits(http::Clock::time_point::max());
    });
  }

  // The port stays open while the requests in progress end, so that the others are told why not.
  // NOLINTNEXTLINE(bugprone-exception-escape): only for lack of memory, as the process ends.
  ~Service() {
    release_server(http::stop_grace);
    asio::post(io_, [this] { io_.stop(); });
    thread_.join();
    mailbox_.set_bell({});
    helper_.stop();
    helper_.join();
  }

 private:
  // All that has arrived is read before any of it goes to the core, so that it shares one commit.
  void run() {
    constexpr int most_events = 2048;
    check_deadlines();
    for (bool drained = false; io_.run_one() > 0;) {
      for (int events = 0; events < most_events && io_.poll_one() > 0;) ++events;
      backend_.wake_memory_waits(http::Clock::now());
      core_.hand_over();
      if (traffic_.stopping && traffic_.in_progress == 0 && !std::exchange(drained, true)) {
        drained_.set_value();
      }
    }
  }

  void check_deadlines() {
    const auto now = http::Clock::now();
    listener_.check_lags(now);
    core_.expire(now);
    glance_.expires_after(http::glance);
    glance_.async_wait([this](auto /*error*/) { check_deadlines(); });
  }

  http::Authenticator authenticator_;
  Mailbox& mailbox_;
  std::size_t room_ = http::room_for_connections();
  asio::io_context io_{1};
  asio::steady_timer glance_{io_};
  asio::thread_pool helper_{1};
  http::CoreLink core_;
  http::Backend backend_;
  http::Traffic traffic_;
  http::Listener listener_;
  std::optional<http::Clock::time_point> stop_began_;
  std::promise<void> drained_;
  std::future<void> when_drained_ = drained_.get_future();
  std::jthread thread_;
};

HttpServer::HttpServer(Mailbox& mailbox, const HttpOptions& options)
    : service_(std::make_unique<Service>(mailbox, options)) {}

void HttpServer::release_server(std::chrono::milliseconds grace) {
  service_->release_server(grace);
}

HttpServer::~HttpServer() = default;

}  // namespace drainq::producer
