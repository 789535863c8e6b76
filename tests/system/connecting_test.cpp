#include <drainq/client.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstddef>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/system/scenario.h"

namespace drainq::test {

TEST_CASE("a name is reached at whichever kind of address has the producer", "[network]") {
  if (!has_namespaces()) return;
  const auto check_reached = [](const std::string& hosts, const std::string& listen) {
    INFO(hosts << "with the producer on " << listen);
    Cluster cluster;
    const auto port = ":" + std::to_string(cluster.ports.first());
    cluster.dir.write("hosts", hosts);
    const ProcessOptions named{.env = {{"DRAINQ_CONNECT", "producer.test" + port}},
                               .wrapper = {"unshare", "--map-root-user", "--mount", "sh", "-c",
                                           R"(mount --bind hosts /etc/hosts && exec "$@")", "sh"}};
    cluster.start_consumer({"q", "--echo"}, named).wait_for_log("waiting for the producer");
    cluster.start_producer({"--listen", listen + port});
    CHECK(cluster.drainq({"submit", "q", "reached", "--wait"}, named).out == "reached");
  };
  check_reached("::1 producer.test\n", "[::1]");
  check_reached("::1 producer.test\n127.0.0.1 producer.test\n", "127.0.0.1");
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
