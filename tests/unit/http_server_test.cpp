// The HTTP server in front of a core that is stuck, or is a standby.
#include "producer/http/http_server.h"

#include <string>
#include <vector>

#include "common/limits.h"
#include "drainq/client.pb.h"
#include "tests/http/client.h"
#include "tests/support/catch.h"

namespace drainq::test {
namespace {

// The test takes the Server's part.
struct HttpWithoutCore {
  // Begins the first turn for which something has been posted.
  producer::Mailbox::Post begin_turn() {
    producer::Mailbox::Post post;
    REQUIRE(eventually([&] {
      post = mailbox.begin_turn();
      return !post.requests.empty() || !post.hang_ups.empty();
    }));
    return post;
  }

  [[nodiscard]] HttpReply get(const std::string& path) const {
    HttpSocket socket{ports.spare()};
    socket.request("GET " + path);
    return socket.reply();
  }

  Ports ports;
  producer::Mailbox mailbox;
  producer::HttpServer server{mailbox, {.listen = ports.spare()}};
};

}  // namespace

TEST_CASE("Probes and the page answer during a turn, and the probes fail if it is stuck",
          "[http]") {
  HttpWithoutCore http;
  http.mailbox.end_turn({}, "ok");
  HttpSocket first{http.ports.spare()};
  first.request("POST /v1/queues/q/jobs", "a");
  REQUIRE(http.begin_turn().requests.size() == 1);
  CHECK(http.get("/healthz").status == 200);
  CHECK(http.get("/readyz").status == 200);

  HttpSocket second{http.ports.spare()};
  second.request("POST /v1/queues/q/jobs", "b");
  REQUIRE(eventually([&] { return http.get("/healthz").status == 503; }));
  CHECK(contains(http.get("/readyz").error(), "has not answered"));
  CHECK(http.get("/app.js").status == 200);
  // No payload is queued for a core that is not reading.
  CHECK(http.mailbox.begin_turn().requests.empty());

  http.mailbox.end_turn({}, "standby");
  CHECK(http.get("/healthz").status == 200);
  CHECK(contains(http.get("/readyz").error(), "standby"));
  CHECK(http.begin_turn().requests.size() == 1);

  http.server.release_server({});
  CHECK(contains(first.reply().error(), "may yet"));
  CHECK(second.reply().status == 503);
}

TEST_CASE("A long poll is one held request, which is dropped when its client leaves", "[http]") {
  HttpWithoutCore http;
  HttpSocket client{http.ports.spare()};
  client.request("GET /v1/jobs/7?wait=5m");
  const auto held = http.begin_turn().requests.at(0);
  wire::Request request;
  REQUIRE(request.ParseFromString(held.bytes));
  CHECK(request.show().hold_ms() == limits::hold.count());
  http.mailbox.end_turn({}, "ok");

  client.end_sending();
  CHECK(http.begin_turn().hang_ups == std::vector{held.call});
  http.server.release_server({});
}

}  // namespace drainq::test
