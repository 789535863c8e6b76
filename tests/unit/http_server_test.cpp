// The HTTP server in front of a core that is stuck, or is a standby.
#include "producer/http/http_server.h"

#include <string>
#include <zmq.hpp>

#include "common/net/link.h"
#include "drainq/client.pb.h"
#include "producer/server/server.h"
#include "tests/http/client.h"
#include "tests/support/catch.h"

namespace drainq::test {

TEST_CASE("Probes answer while the core is stuck, and tell a standby", "[http]") {
  const Ports ports;
  zmq::context_t context;
  zmq::socket_t core{context, zmq::socket_type::router};
  core.set(zmq::sockopt::linger, 0);
  core.bind(producer::inproc_clients);
  const producer::HttpServer server{context, {.listen = ports.spare()}};
  HttpSocket client{ports.spare()};

  zmq::message_t route;
  zmq::message_t frame;
  wire::Request request;
  const auto next_request = [&] {
    REQUIRE(core.recv(route));
    REQUIRE(core.recv(frame));
    REQUIRE(request.ParseFromString(frame.to_string()));
  };
  const auto answer_with_store = [&](const std::string& store) {
    wire::Reply reply;
    reply.set_id(request.id());
    reply.mutable_status()->set_store(store);
    REQUIRE(core.send(route, zmq::send_flags::sndmore));
    REQUIRE(core.send(to_frame(reply), zmq::send_flags::none));
  };

  client.request("GET /healthz");
  next_request();
  CHECK(client.reply().status == 503);

  // No payload is queued for a core that is not reading.
  client.request("POST /v1/queues/q/jobs", "a");
  next_request();
  CHECK_FALSE(request.has_submit());
  CHECK(client.reply().status == 503);

  // An answer that comes too late is not taken for the next one.
  answer_with_store("ok");
  client.request("GET /readyz");
  next_request();
  answer_with_store("standby");
  const HttpReply readiness = client.reply();
  CHECK(readiness.status == 503);
  CHECK(contains(readiness.error(), "standby"));

  client.request("GET /healthz");
  next_request();
  answer_with_store("standby");
  CHECK(client.reply().status == 200);
}

}  // namespace drainq::test
