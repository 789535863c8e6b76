// Keys that are added, replaced and revoked while the producer runs.
#include <drainq/client.h>

#include <filesystem>
#include <string>
#include <zmq.hpp>

#include "common/net/link.h"
#include "tests/system/keyed_cluster.h"

namespace drainq::test {
namespace {

bool link_tells(Link& link, Link::Event wanted) {
  return eventually([&] {
    while (const auto event = link.next_event()) {
      if (event == wanted) return true;
    }
    return false;
  });
}

// As a holder on another machine gets it.
void hand_out(KeyedCluster& cluster, const std::string& name, const std::string& copy) {
  cluster.dir.write(copy, cluster.dir.read("keys/" + name + ".key"));
}

}  // namespace

TEST_CASE("a key works from the SIGHUP after it is added, until that after it is revoked",
          "[access]") {
  KeyedCluster cluster;
  cluster.serve();
  cluster.keygen({"--add", "shop", "--role", "submitter", "--queues", "shop.*,mail"});
  hand_out(cluster, "shop", "shop.key");
  const Args submit{"submit", "mail", "x", "--credentials", "shop.key"};
  CHECK(contains(cluster.drainq(submit).err, "does not admit this key"));
  CHECK(contains(cluster.reload(), "added key 'shop'"));
  CHECK(cluster.drainq(submit).exit == 0);

  const Finished refused = cluster.drainq({"pause", "mail", "--credentials", "shop.key"});
  CHECK(refused.exit == 2);
  CHECK(contains(refused.err, "its role, submitter, may not change"));
  cluster.producer().wait_for_log("refused key 'shop'");

  // One connection waits for a job, and one has never said a word.
  auto& waiting = cluster.start(join({"drainq"}, join(submit, {"--wait"})));
  auto& innocent = cluster.start({"drainq", "submit", "mail", "stays", "--wait"});
  REQUIRE(eventually([&] { return cluster.queue("mail").at("waiting") == 3; }));
  zmq::context_t context;
  Link idle{context, cluster.ports.address(),
            load_credentials(cluster.dir / "shop.key", Role::client)};
  REQUIRE(link_tells(idle, Link::Event::connected));

  cluster.keygen({"--revoke", "shop"});
  CHECK(contains(cluster.reload(), "revoked key 'shop'"));
  CHECK(link_tells(idle, Link::Event::denied));
  CHECK(waiting.wait() == 3);
  CHECK(contains(waiting.err(), "does not admit this key"));
  cluster.start_consumer(join({"mail", "--echo"}, cluster.key("consumer")));
  CHECK(innocent.finish().out == "stays");
}

TEST_CASE("keys are replaced under running jobs, with no restart and none repeated", "[access]") {
  const std::string name = GENERATE("consumer", "worker", "client", "producer");
  const bool with_standby = name == "producer" && GENERATE(false, true);
  INFO(name << (with_standby ? ", with a second address" : ""));
  KeyedCluster cluster;
  const Ports silent;
  if (with_standby) cluster.env["DRAINQ_CONNECT"] += "," + silent.address().text();
  cluster.keygen({"--add", "worker", "--role", "consumer", "--queues", "q"});
  cluster.serve();
  const auto hand_out_all = [&] {
    hand_out(cluster, name == "worker" ? "worker" : "consumer", "consumer.key");
    hand_out(cluster, "client", "client.key");
  };
  hand_out_all();

  Gate gate;
  auto& consumer = cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice,
                                                {"-j", "2", "--credentials", "consumer.key"});
  const auto batch = cluster.submit("q", {"1", "2"});
  gate.wait_for_arrivals(2);
  auto& follower =
      cluster.start({"drainq", "results", batch, "--wait", "--credentials", "client.key"});
  client::Client library{
      {.connect = cluster.env["DRAINQ_CONNECT"], .credentials = cluster.dir / "client.key"}};
  CHECK(library.job(1).state == client::State::running);

  cluster.keygen({"--replace", name});
  cluster.reload();
  // Meanwhile new connections can be made with the old files and with the new.
  for (const std::string folder : {".", "keys"}) {
    CHECK(cluster.drainq({"status", "--credentials", folder + "/client.key"}).exit == 0);
  }
  auto& latecomer =
      cluster.start_consumer({"q", "--echo", "--name", "late", "--credentials", "consumer.key"});
  latecomer.wait_for_log("connected to the producer");
  CHECK(latecomer.stop() == 0);

  std::filesystem::copy(cluster.dir / "client.key", cluster.dir / "former.key");
  hand_out_all();
  cluster.keygen({"--revoke", name + ".old"});
  CHECK(contains(cluster.reload(), "revoked key '" + name + ".old'"));
  if (name != "client") consumer.wait_for_log("going on with the new keys");
  cluster.start_shell_consumer("q", note_start + answer_twice,
                               {"--name", "bystander", "--credentials", "consumer.key"});
  cluster.wait_for_consumers(2);
  CHECK(library.job(1).state == client::State::running);
  if (name == "client" || name == "producer") {
    CHECK(cluster.drainq({"status", "--credentials", "former.key", "--connect-timeout", "300ms"})
              .exit == 3);
  }

  gate.open();
  check_each_ran_once(cluster, batch, 2);
  CHECK(follower.finish().out == "2\n4\n");
  CHECK(cluster.show(1).at("crashes") == 0);
  CHECK_FALSE(contains(consumer.err(), "draining"));
}

TEST_CASE("a consumer keeps its job when it moves to a key of another name", "[access]") {
  KeyedCluster cluster;
  cluster.keygen({"--add", "mailer", "--role", "consumer"});
  cluster.serve(with_endless_timeout);
  Gate gate;
  cluster.dir.write("held.key", cluster.dir.read("keys/consumer.key"));
  cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice,
                               {"--credentials", "held.key"});
  const auto batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);

  cluster.dir.write("held.key", cluster.dir.read("keys/mailer.key"));
  cluster.keygen({"--revoke", "consumer"});
  cluster.reload();
  cluster.restart_producer();
  gate.open();
  check_each_ran_once(cluster, batch, 1);
}

TEST_CASE("a revoked consumer drains, and the others keep their jobs", "[access]") {
  KeyedCluster cluster;
  const bool on_path = GENERATE(false, true);
  const std::string address =
      on_path ? "unix:" + (cluster.dir / "socket").string() : cluster.ports.address().text();
  cluster.env["DRAINQ_CONNECT"] = address;
  cluster.keygen({"--add", "rogue", "--role", "consumer"});
  cluster.serve({"--listen", address});
  Gate gate;
  cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice,
                               join({"-j", "1"}, cluster.key("consumer")));
  const auto batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);
  auto& rogue = cluster.start_consumer(join({"q", "--echo"}, cluster.key("rogue")));
  cluster.wait_for_consumers(2);

  cluster.keygen({"--revoke", "rogue"});
  cluster.reload();
  CHECK(rogue.wait() == 3);
  cluster.wait_for_consumers(1);
  gate.open();
  check_each_ran_once(cluster, batch, 1);
}

TEST_CASE("a revoked token's long poll ends, and the API stays closed", "[access]") {
  KeyedCluster cluster;
  cluster.keygen({"--add", "admin", "--role", "client", "--token"});
  cluster.serve();
  cluster.submit("q", {"1"});
  const Args former = cluster.bearer("admin");
  CHECK(cluster.http("GET /v1/status", {}).status == 401);

  HttpSocket poll{cluster.ports.spare()};
  poll.request("GET /v1/jobs/1?wait=5m", {}, former);
  cluster.keygen({"--replace", "admin"});
  cluster.reload();
  const Args latter = cluster.bearer("admin");
  CHECK(cluster.http("GET /v1/status", former).status == 200);
  CHECK(cluster.http("GET /v1/status", latter).status == 200);
  CHECK_FALSE(poll.has_news());

  cluster.keygen({"--revoke", "admin.old"});
  cluster.reload();
  const HttpReply ended = poll.reply();
  CHECK(ended.status == 401);
  CHECK(contains(ended.error(), "revoked"));
  CHECK(contains(ended.head, "Connection: close"));
  CHECK(cluster.http("GET /v1/status", former).status == 401);
  CHECK(cluster.http("GET /v1/status", latter).status == 200);

  CHECK(contains(cluster.drainq({"keygen", "keys", "--revoke", "admin"}).err, "No token is left"));
  cluster.reload();
  CHECK(cluster.http("GET /v1/status", latter).status == 401);
  CHECK(cluster.http("GET /v1/status", {}).status == 401);
  cluster.restart_producer();
  CHECK(cluster.http("GET /v1/status", {}).status == 401);
}

TEST_CASE("a reload follows links, takes edited rights, and survives a faulty file", "[access]") {
  namespace fs = std::filesystem;
  KeyedCluster cluster;
  cluster.keygen({"--add", "ops", "--role", "client"});
  const std::string list = cluster.dir.read("keys/access.list");
  int version = 0;
  // As Kubernetes replaces the files of a Secret.
  const auto mount = [&](const std::string& access_list, const std::string& token) {
    const std::string folder = std::to_string(++version);
    cluster.dir.write("mount/" + folder + "/access.list", access_list);
    cluster.dir.write("mount/" + folder + "/token", token);
    hand_out(cluster, "producer", "mount/" + folder + "/producer.key");
    fs::create_symlink(folder, cluster.dir / "mount/next");
    fs::rename(cluster.dir / "mount/next", cluster.dir / "mount/data");
  };
  mount(list, "first");
  for (const std::string file : {"producer.key", "access.list", "token"}) {
    fs::create_symlink("data/" + file, cluster.dir / ("mount/" + file));
  }
  cluster.start_producer({"--credentials", "mount/producer.key", "--http",
                          cluster.ports.spare().text(), "--http-token-file", "mount/token"});
  const auto pauses = [&] { return cluster.drainq(join({"pause", "q"}, cluster.key("ops"))).exit; };
  const auto status_with = [&](const std::string& token) {
    return cluster.http("GET /v1/status", {"Authorization: Bearer " + token}).status;
  };

  mount(list + "key half", "second");
  CHECK(contains(cluster.reload(),
                 "stay as they were: cannot use the access list mount/access.list: line 4"));
  CHECK(pauses() == 0);
  CHECK(status_with("first") == 200);

  std::string narrowed = list;
  mount(narrowed.replace(list.find("ops client"), 10, "ops reader"), "second");
  CHECK(contains(cluster.reload(), "changed the rights of key 'ops'"));
  CHECK(pauses() == 2);
  CHECK(status_with("first") == 401);
  CHECK(status_with("second") == 200);
}

TEST_CASE("a producer with keys does not share its ports with another", "[access]") {
  KeyedCluster cluster;
  cluster.keygen({"--replace", "producer"});
  cluster.serve();
  const Finished second =
      cluster.drainq(join({"serve", "--data", "other", "--listen", cluster.ports.address().text()},
                          cluster.key("producer")));
  CHECK(second.exit == 2);
  CHECK(contains(second.err, "Is another producer running?"));
}

TEST_CASE("revoking a key in mid-replacement says that the former one still works", "[access]") {
  KeyedCluster cluster;
  cluster.keygen({"--add", "shop", "--role", "reader"});
  cluster.keygen({"--replace", "shop"});
  CHECK(contains(cluster.drainq({"keygen", "keys", "--revoke", "shop"}).err,
                 "shop.old is still admitted"));
  CHECK_FALSE(contains(cluster.drainq({"keygen", "keys", "--revoke", "shop.old"}).err, "still"));
}

TEST_CASE("keygen refuses what makes no sense, and then changes nothing", "[access]") {
  KeyedCluster cluster;
  cluster.keygen({"--add", "shop", "--role", "reader"});
  cluster.keygen({"--replace", "shop"});
  cluster.dir.write("keys/tls.key", "someone else's");
  const std::string before = cluster.dir.read("keys/access.list");
  const std::vector<std::pair<Args, std::string>> cases{
      {{"--add", "a"}, "needs --role"},
      {{"--role", "reader"}, "--add"},
      {{"--add", "a", "--role", "admin"}, "a role is"},
      {{"--add", "../a", "--role", "reader"}, "not a valid key name"},
      {{"--add", "a", "--role", "reader", "--queues", "a,,b"}, "patterns between commas"},
      {{"--add", "a", "--role", "reader", "--queues", "a[bc]"}, "patterns between commas"},
      {{"--add", "a", "--role", "reader", "--queues", ""}, "empty"},
      {{"--add", "a", "--role", "consumer", "--token"}, "do not use HTTP"},
      {{"--add", "shop", "--role", "client"}, "exists already"},
      {{"--add", "tls", "--role", "client"}, "never overwritten"},
      {{"--add", "client", "--role", "reader"}, "are taken"},
      {{"--replace", "shop"}, "not finished"},
      {{"--replace", "nobody"}, "no key or token named"},
      {{"--revoke", "nobody"}, "no key or token named"},
      {{"--revoke", "producer"}, "--replace"},
  };
  for (const auto& [args, cause] : cases) {
    const Finished refused = cluster.drainq(join({"keygen", "keys"}, args));
    INFO(refused.err);
    CHECK(refused.exit == 2);
    CHECK(contains(refused.err, cause));
  }
  CHECK(cluster.dir.read("keys/access.list") == before);
  for (const auto* file : {"keys/access.list", "keys/shop.key"}) {
    using std::filesystem::perms;
    CHECK(status(cluster.dir / file).permissions() == (perms::owner_read | perms::owner_write));
  }
}

}  // namespace drainq::test
