// Steps in C++, under keys, and beside releases. python/tests has scripts and Python tasks.
#include <drainq/client.h>
#include <drainq/consumer.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "tests/system/keyed_cluster.h"

namespace drainq::test {
namespace {

void wait_until_blocked(Cluster& cluster, int job, const std::string& blocker) {
  REQUIRE(eventually([&] { return cluster.show(job).value("blocked_by", Json{}) == blocker; }));
}

TEST_CASE("a function takes steps, waits, has children and is undone", "[steps][handlers]") {
  Cluster cluster;
  cluster.start_producer();
  const std::string address = cluster.ports.address().text();
  std::atomic<int> charges = 0;
  std::atomic<int> tries = 0;
  std::atomic<int> refunds = 0;
  Consumer consumer{{.connect = address, .slots = 1, .handle_signals = false}};
  consumer.handle("q", [&](const std::string& payload, JobContext& job) -> std::string {
    if (payload == "nested") {
      return job.step("outer", [&](std::string_view) { return job.wait("inner", {"go"}).value; });
    }
    const auto charge = [&](std::string_view) { return std::to_string(++charges); };
    const std::string receipt = job.step("charge", charge, "refunds");
    std::string express = "express";
    try {
      job.step("express", [&](std::string_view) -> std::string {
        throw std::runtime_error{"full " + std::to_string(++tries)};
      });
    } catch (const StepFailed& failure) {
      express = failure.what();
    }
    job.sleep("pause", std::chrono::milliseconds{1});
    if (payload == "late") job.wait("approval", {"yes"}, std::chrono::milliseconds{1});
    const Signal answer = job.wait("approval", {"yes", "no"});
    job.wait_for("shipped", job.children("ship", [&](const client::Parent& parent) {
      const std::vector<std::string> parcels{"a", "b"};
      client::Client{{.connect = address}}.submit_batch("ship", parcels, {}, {.parent = parent});
    }));
    return receipt + ", " + express + ", " + answer.name + " " + answer.value;
  });
  consumer.handle("ship", [](const std::string& payload, JobContext&) { return payload; });
  consumer.handle("refunds", [&](const std::string& receipt, JobContext&) {
    refunds += std::stoi(receipt);
    return receipt;
  });
  const std::jthread running{[&](const std::stop_token& stop) {
    const std::stop_callback on_stop{stop, [&] { consumer.drain(); }};
    consumer.run();
  }};

  const auto batch = cluster.submit("q", {"order"});
  wait_until_blocked(cluster, 1, "signal");
  cluster.restart_producer(SIGKILL);
  client::Client{{.connect = address}}.signal(1, "no", "thanks");
  CHECK(cluster.wait_for_results(batch).at(0)["output"] == "1, full 1, no thanks");
  CHECK(cluster.wait_for_results(cluster.show(1)["steps"][4]["batch"]).size() == 2);

  const Json late = cluster.wait_for_results(cluster.submit("q", {"late"})).at(0);
  CHECK(late["error"] == "step 'approval' timed out");
  CHECK(late["attempts"] == 1);
  CHECK(eventually([&] { return refunds == 2; }));
  CHECK(charges == 2);

  const auto nested = cluster.wait_for_results(cluster.submit("q", {"--attempts", "1", "nested"}));
  CHECK(contains(nested.at(0).value("error", ""), "waits inside another step"));
}

TEST_CASE("an undo and children need keys that cover their queues", "[steps]") {
  KeyedCluster cluster;
  cluster.keygen({"--add", "worker", "--role", "consumer", "--queues", "own.*"});
  cluster.keygen({"--add", "other", "--role", "submitter", "--queues", "other.*"});
  cluster.serve();
  cluster.start_consumer(
      join(join({"own.q"}, KeyedCluster::key("worker")), {"--", "sh", "-c", "eval \"$(cat)\""}));
  const auto outcome = [&](const std::string& script) {
    return cluster.wait_for_results(cluster.submit("own.q", {"--attempts", "1", script})).at(0);
  };
  CHECK(outcome("drainq step a --undo own.undo -- echo done")["output"] == "done\n");
  const Json undo = outcome("drainq step a --undo other.undo -- touch ran");
  CHECK(contains(undo.value("error", ""), "other.undo"));
  CHECK(!std::filesystem::exists(cluster.dir.path() / "ran"));

  const std::string submit = "drainq submit other.q x --step s --credentials keys/";
  CHECK(contains(outcome(submit + "other.key").value("error", ""), "is refused"));
  CHECK(outcome(submit + "client.key")["state"] == "succeeded");
}

TEST_CASE("a wait counts neither for nor against a release, and what follows it does", "[steps]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", "drainq step w --signal go && test $1 = 1",
                               {"-j", "1", "--release", "v1"});
  const auto counts = [&] {
    const Json release = cluster.status()["releases"][0];
    return std::pair<int, int>{release["succeeded"], release["failed"]};
  };
  const auto batch = cluster.submit("q", {"--attempts", "1", "1", "2"});
  wait_until_blocked(cluster, 1, "signal");
  wait_until_blocked(cluster, 2, "signal");
  CHECK(counts() == std::pair{0, 0});
  for (const char* const job : {"1", "2"}) {
    REQUIRE(cluster.drainq({"signal", "--job", job, "go"}).exit == 0);
  }
  cluster.wait_for_results(batch);
  CHECK(counts() == std::pair{1, 1});
}

}  // namespace
}  // namespace drainq::test
