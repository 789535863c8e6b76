#include <drainq/client.h>

#include <chrono>
#include <csignal>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {

TEST_CASE("the client library calls, submits and reads results across a restart", "[library]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"q", "--echo"});
  cluster.start_shell_consumer("failing", "echo no >&2; exit 7");
  client::Client client{{.connect = cluster.ports.address().text()}};

  CHECK(client.call("q", "first", {.idempotency_key = "k"}).output == "first");
  CHECK(client.call("q", "second", {.idempotency_key = "k"}).output == "first");
  const auto failed = client.call("failing", "x", {.attempts = 1});
  CHECK(failed.state == client::State::failed);
  CHECK(failed.exit_code == 7);
  CHECK(failed.stderr_tail == "no\n");

  cluster.restart_producer(SIGKILL);
  std::vector<std::string> payloads(40);
  for (auto& payload : payloads)
    payload = std::string(100'000, 'x') + std::to_string(&payload - payloads.data());
  CHECK(client.submit_batch("q", payloads, {}, {.name = "b"}).accepted == payloads.size());
  payloads.emplace_back("one more");
  client.submit_batch("q", payloads, {}, {.name = "b", .resume = true});
  std::vector<std::string> outputs;
  client.results("b", [&](client::Job job) { outputs.push_back(std::move(job.output)); });
  CHECK((outputs == payloads));
}

TEST_CASE("a client is usable after an error, a stopped wait and an absent producer", "[library]") {
  Cluster cluster;
  client::Client client{
      {.connect = cluster.ports.address().text(), .connect_timeout = std::chrono::seconds{3}}};
  CHECK_THROWS_AS(client.submit("q", "lost"), UnavailableError);
  cluster.start_producer();
  CHECK_THROWS_AS(client.job(99), UsageError);
  CHECK_THROWS_AS(client.submit("a/b", "x"), UsageError);
  CHECK_THROWS_AS(client.submit("q", "x", {.delay = std::chrono::seconds{-1}}), UsageError);

  const auto id = client.submit("q", "x").id;
  std::stop_source source;
  const std::jthread stopper{[&] { source.request_stop(); }};
  CHECK_THROWS_AS(client.wait(id, source.get_token()), client::Interrupted);
  CHECK(client.job(id).state == client::State::waiting);
  CHECK(cluster.queue("q")["waiting"] == 1);

  client.cancel(id);
  CHECK(client.wait(id).state == client::State::cancelled);
}

}  // namespace drainq::test
