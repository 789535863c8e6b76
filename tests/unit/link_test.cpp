#include "common/net/link.h"

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>
#include <zmq.hpp>

#include "drainq/client.pb.h"
#include "tests/support/catch.h"
#include "tests/support/eventually.h"
#include "tests/support/files.h"
#include "tests/support/ports.h"
#include "tests/support/relay.h"

namespace drainq::test {
namespace {

zmq::socket_t router_for_link(zmq::context_t& context, const Address& address,
                              const std::optional<Credentials>& keys = {}) {
  zmq::socket_t router{context, zmq::socket_type::router};
  router.set(zmq::sockopt::linger, 0);
  if (keys) {
    router.set(zmq::sockopt::curve_server, true);
    router.set(zmq::sockopt::curve_secretkey, keys->secret_key);
  }
  router.bind(address.endpoint());
  return router;
}

// The first event that is not `disconnected`.
std::optional<Link::Event> outcome_of(Link& link) {
  std::optional<Link::Event> event;
  const auto decided = [&] {
    do {
      event = link.next_event();
    } while (event == Link::Event::disconnected);
    return event.has_value();
  };
  return eventually(decided) ? event : std::nullopt;
}

}  // namespace

TEST_CASE("a link holds messages until it connects and skips replies that do not parse",
          "[common]") {
  const Ports ports;
  zmq::context_t context;
  Link link{context, ports.address(), {}};
  wire::Request request;
  request.set_id(7);
  link.send(request);
  REQUIRE(eventually([&] { return link.next_event() == Link::Event::disconnected; }));

  auto router = router_for_link(context, ports.address());
  REQUIRE(outcome_of(link) == Link::Event::connected);
  zmq::message_t peer;
  zmq::message_t frame;
  REQUIRE((router.recv(peer) && router.recv(frame)));
  CHECK(frame == to_frame(request));

  const auto answer = [&](const std::vector<std::string>& frames) {
    router.send(zmq::buffer(peer.data(), peer.size()), zmq::send_flags::sndmore);
    for (const auto& part : frames) {
      router.send(zmq::buffer(part),
                  &part == &frames.back() ? zmq::send_flags::none : zmq::send_flags::sndmore);
    }
  };
  wire::Reply reply;
  reply.set_id(1);
  answer({"\xff\xff"});
  answer({reply.SerializeAsString(), reply.SerializeAsString()});
  reply.set_id(7);
  answer({reply.SerializeAsString()});
  REQUIRE(eventually([&] { return link.receive(reply); }));
  CHECK(reply.id() == 7);
}

TEST_CASE("a link reports a mismatch when the two sides' keys do not fit", "[common]") {
  const TempDir dir;
  generate_credentials(dir / "a");
  generate_credentials(dir / "b");
  const auto outcome = [](const std::optional<Credentials>& server,
                          const std::optional<Credentials>& client) {
    const Ports ports;
    zmq::context_t context;
    const auto router = router_for_link(context, ports.address(), server);
    Link link{context, ports.address(), client};
    return outcome_of(link);
  };
  const auto producer = load_credentials(dir / "a/producer.key", Role::producer);
  const auto client = load_credentials(dir / "a/client.key", Role::client);
  const auto stranger = load_credentials(dir / "b/client.key", Role::client);
  CHECK(outcome(producer, client) == Link::Event::connected);
  CHECK(outcome(producer, stranger) == Link::Event::mismatched);
  CHECK(outcome(producer, {}) == Link::Event::mismatched);
  CHECK(outcome({}, client) == Link::Event::mismatched);
}

TEST_CASE("a link does not blame keys when a proxy has no producer behind it", "[common]") {
  const TempDir dir;
  generate_credentials(dir / "keys");
  const Ports ports;
  const Relay proxy{ports.address()};
  zmq::context_t context;
  Link link{context, proxy.address(), load_credentials(dir / "keys/client.key", Role::client)};
  CHECK(outcome_of(link) == Link::Event::hung_up);
}

TEST_CASE("a link does not blame keys when a producer dies during the handshake", "[common]") {
  const Ports ports;
  zmq::context_t context;
  auto listener = listen_on(ports.address());
  Link link{context, ports.address(), {}};
  Descriptor connection{::accept(listener.get(), nullptr, nullptr)};
  listener.close();
  connection.close();
  const auto router = router_for_link(context, ports.address());
  CHECK(outcome_of(link) == Link::Event::connected);
}

}  // namespace drainq::test
