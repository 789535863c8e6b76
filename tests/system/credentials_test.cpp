#include "common/net/credentials.h"

#include <optional>
#include <string>
#include <zmq.hpp>

#include "common/net/link.h"
#include "tests/support/relay.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

// A producer with the keys in keys/. Those in others/ belong to another installation.
void start_with_keys(Cluster& cluster) {
  REQUIRE(cluster.drainq({"keygen", "keys"}).exit == 0);
  REQUIRE(cluster.drainq({"keygen", "others"}).exit == 0);
  cluster.start_producer({"--credentials", "keys/producer.key"});
}

bool is_admitted(const Address& address, const Credentials& keys) {
  zmq::context_t context;
  Link link{context, address, keys};
  std::optional<Link::Event> event;
  REQUIRE(eventually([&] {
    event = link.next_event();
    return event == Link::Event::connected || event == Link::Event::denied;
  }));
  return event == Link::Event::connected;
}

}  // namespace

TEST_CASE("jobs run with credentials and handlers do not inherit them", "[credentials]") {
  Cluster cluster;
  start_with_keys(cluster);
  cluster.start_shell_consumer("q", "echo ${DRAINQ_CREDENTIALS-unset}", {"-j", "1"},
                               {.env = {{"DRAINQ_CREDENTIALS", "keys/consumer.key"}}});
  for (const auto* file : {"keys/client.key", "keys/producer.key"}) {
    CHECK(cluster.drainq({"submit", "q", "1", "--wait", "--credentials", file}).out == "unset\n");
  }
}

TEST_CASE("each of the producer's sockets admits only the keys of its role", "[credentials]") {
  Cluster cluster;
  start_with_keys(cluster);
  const auto producer = load_credentials(cluster.dir / "keys/producer.key", Role::producer);
  const auto consumer = load_credentials(cluster.dir / "keys/consumer.key", Role::consumer);
  const auto client = load_credentials(cluster.dir / "keys/client.key", Role::client);
  auto stranger = load_credentials(cluster.dir / "others/client.key", Role::client);
  stranger.producer_key = producer.public_key;

  for (const auto channel : {Channel::clients, Channel::jobs, Channel::results}) {
    const auto address = cluster.ports.address().at(channel);
    INFO(address.text());
    CHECK(is_admitted(address, client) == (channel == Channel::clients));
    CHECK(is_admitted(address, producer) == (channel == Channel::clients));
    CHECK(is_admitted(address, consumer) == (channel != Channel::clients));
    CHECK_FALSE(is_admitted(address, stranger));
  }
}

TEST_CASE("a client or consumer with a wrong or missing key is told so", "[credentials]") {
  Cluster cluster;
  start_with_keys(cluster);
  const auto relabel = [&](const std::string& from, const std::string& to) {
    auto text = cluster.dir.read("keys/" + from + ".key");
    const auto line = "role = " + from;
    cluster.dir.write("posing/" + to + ".key",
                      text.replace(text.find(line), line.size(), "role = " + to));
  };
  relabel("client", "consumer");
  relabel("consumer", "client");

  const auto check_told = [&](const std::string& folder, const std::string& message) {
    const auto key = [&](const std::string& role) {
      return folder.empty() ? Args{} : Args{"--credentials", folder + "/" + role + ".key"};
    };
    cluster.start(join({"drainq", "submit", "q", "1"}, key("client"))).wait_for_log(message);
    cluster.start_consumer(join({"q", "--echo"}, key("consumer"))).wait_for_log(message);
  };
  check_told("", "may need a key");
  check_told("others", "other credentials");
  check_told("posing", "does not admit this key");

  const auto wrong_file = cluster.drainq({"status", "--credentials", "keys/consumer.key"});
  CHECK(wrong_file.exit == 2);
  CHECK(contains(wrong_file.err, "client.key"));

  cluster.env["DRAINQ_CREDENTIALS"] = "keys/client.key";
  CHECK(cluster.status().at("queues").empty());
  CHECK(cluster.status().at("consumers").empty());
}

TEST_CASE("clients and consumers outwait a proxy that has no producer behind it", "[credentials]") {
  Cluster cluster;
  const Relay relay{cluster.ports.address()};
  cluster.env["DRAINQ_CONNECT"] = relay.address().text();
  auto& consumer = cluster.start_consumer({"q", "--echo"});
  auto& submit = cluster.start({"drainq", "submit", "q", "through", "--wait"});
  consumer.wait_for_log("not a running producer");
  submit.wait_for_log("not a running producer");
  cluster.start_producer();
  CHECK(submit.finish().out == "through");
}

TEST_CASE("listening beyond loopback needs credentials or --insecure", "[credentials]") {
  if (!has_namespaces()) return;
  Cluster cluster;
  const ProcessOptions unreachable{.wrapper = {"unshare", "--map-root-user", "--net"}};
  const Args everywhere{"--listen", "0.0.0.0:" + std::to_string(cluster.ports.first())};
  const auto refused = cluster.drainq(join({"serve"}, everywhere), unreachable);
  CHECK(refused.exit == 2);
  CHECK(contains(refused.err, "--credentials"));
  CHECK(contains(refused.err, "--insecure"));

  REQUIRE(cluster.drainq({"keygen", "keys"}).exit == 0);
  for (const auto& consent : {Args{"--insecure"}, Args{"--credentials", "keys/producer.key"}}) {
    CHECK(cluster.start_producer(join(everywhere, consent), unreachable).stop() == 0);
  }
}

}  // namespace drainq::test
