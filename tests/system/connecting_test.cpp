#include <drainq/client.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstddef>
#include <fstream>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

// For a process that looks names up in the cluster's file "hosts", and nowhere else.
ProcessOptions with_own_hosts(Cluster& cluster, const std::string& connect) {
  cluster.dir.write("nsswitch.conf", "hosts: files\n");
  const std::string script =
      "mount --bind hosts /etc/hosts && "
      R"(mount --bind nsswitch.conf /etc/nsswitch.conf && exec "$@")";
  return {.env = {{"DRAINQ_CONNECT", connect}},
          .wrapper = {"unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"}};
}

}  // namespace

TEST_CASE("a name is reached at whichever kind of address has the producer", "[network]") {
  if (!has_namespaces()) return;
  const auto check_reached = [](const std::string& hosts, const std::string& listen) {
    INFO(hosts << "with the producer on " << listen);
    Cluster cluster;
    const auto port = ":" + std::to_string(cluster.ports.first());
    cluster.dir.write("hosts", hosts);
    const auto named = with_own_hosts(cluster, "producer.test" + port);
    cluster.start_consumer({"q", "--echo"}, named).wait_for_log("waiting for the producer");
    cluster.start_producer({"--listen", listen + port});
    CHECK(cluster.drainq({"submit", "q", "reached", "--wait"}, named).out == "reached");
  };
  check_reached("::1 producer.test\n", "[::1]");
  check_reached("::1 producer.test\n127.0.0.1 producer.test\n", "127.0.0.1");
  check_reached("::1 producer.test\n127.0.0.1 producer.test\n", "[::1]");
}

TEST_CASE("a lookup that never ends holds up neither a failover nor an exit", "[network]") {
  if (!has_namespaces()) return;
  Cluster cluster;
  cluster.start_producer();
  REQUIRE(::mkfifo((cluster.dir / "hosts").c_str(), 0600) == 0);  // Opening it waits for ever.
  const auto named = with_own_hosts(cluster, "gone.test:7750," + cluster.ports.address().text());
  auto& consumer = cluster.start_consumer({"q", "--echo"}, named);
  CHECK(cluster.drainq({"submit", "q", "reached", "--wait"}, named).out == "reached");
  CHECK(consumer.stop() == 0);
}

TEST_CASE("a name that is unknown at first is looked up again", "[network]") {
  if (!has_namespaces()) return;
  Cluster cluster;
  cluster.start_producer();
  cluster.dir.write("hosts", "");
  const auto named = with_own_hosts(cluster, "late.test:" + std::to_string(cluster.ports.first()));
  cluster.start_consumer({"q", "--echo"}, named).wait_for_log("waiting for the producer");
  auto& submit = cluster.start({"drainq", "submit", "q", "reached", "--wait"}, named);
  submit.wait_for_log("cannot connect");
  std::ofstream{cluster.dir / "hosts"} << "127.0.0.1 late.test\n";  // In place, as it is mounted.
  CHECK(submit.wait() == 0);
  CHECK(submit.out() == "reached");
}

TEST_CASE("a wrong key is told at a name that has several addresses", "[network]") {
  if (!has_namespaces()) return;
  Cluster cluster;
  REQUIRE(cluster.drainq({"keygen", "keys"}).exit == 0);
  cluster.start_producer({"--credentials", "keys/producer.key"});
  cluster.dir.write("hosts", "::1 both.test\n127.0.0.1 both.test\n");
  const auto named = with_own_hosts(cluster, "both.test:" + std::to_string(cluster.ports.first()));
  auto& consumer = cluster.start_consumer({"q", "--echo"}, named);
  cluster.start({"drainq", "status"}, named).wait_for_log("it may need a key");
  consumer.wait_for_log("it may need a key");
}

TEST_CASE("a hundred clients in one process each get their own results", "[library]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"q", "--echo"});
  const auto right_answers = [&](const std::string& name) {
    std::vector<client::Client> clients;
    std::size_t right = 0;
    while (clients.size() < 20) {
      const auto payload = name + std::to_string(clients.size());
      clients.emplace_back(client::ClientOptions{.connect = cluster.ports.address().text()});
      right += clients.back().call("q", payload).output == payload ? 1 : 0;
    }
    return std::pair{right, std::move(clients)};
  };
  std::vector<std::future<std::pair<std::size_t, std::vector<client::Client>>>> threads;
  for (const auto* name : {"a", "b", "c", "d", "e"}) {
    threads.push_back(std::async(std::launch::async, right_answers, name));
  }
  for (const auto& thread : threads) thread.wait();
  for (auto& thread : threads) CHECK(thread.get().first == 20);
}

TEST_CASE("a forked child can make a client while its parent has one", "[network]") {
  Cluster cluster;
  cluster.start_producer();
  const client::ClientOptions options{.connect = cluster.ports.address().text()};
  client::Client parent{options};
  parent.submit("q", "before");
  const pid_t child = fork();
  if (child == 0)
    [&]() noexcept { _exit(client::Client{options}.submit("q", "child").id == 2 ? 0 : 1); }();
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(parent.submit("q", "after").id == 3);
}

}  // namespace drainq::test
