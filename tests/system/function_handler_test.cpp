#include <string>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

TEST_CASE("a function that throws fails its job and nothing else", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  auto& consumer = cluster.start({"drainq_function_consumer", cluster.ports.address().text()});
  const auto jobs = cluster.wait_for_results(
      cluster.submit("q", {"--attempts", "2", "--backoff", "1ms", "throw", "throw a number",
                           "give up", "large checkpoint", "large output", "fine"}));
  REQUIRE(jobs.size() == 6);
  CHECK(jobs[0]["error"] == "thrown");
  CHECK(jobs[0]["attempts"] == 2);
  CHECK(jobs[1]["state"] == "failed");
  CHECK(jobs[2]["error"] == "hopeless");
  CHECK(jobs[2]["attempts"] == 1);
  CHECK(contains(jobs[3].value("error", ""), "checkpoint is over the limit"));
  CHECK(contains(jobs[4].value("error", ""), "output is over the limit"));
  CHECK(jobs[5]["output"] == "fine");

  cluster.submit("q", {"drain"});
  CHECK(consumer.wait() == 4);
}

TEST_CASE("a function cannot outlast the drain, whether or not it heeds its stop token",
          "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  const Args program{"drainq_function_consumer", cluster.ports.address().text()};
  const std::string manner = GENERATE("heed", "ignore");
  auto& consumer = cluster.start(program);
  const auto batch = cluster.submit("q", {manner});
  consumer.wait_for_log("waiting for a stop");
  CHECK(consumer.stop() == 4);

  cluster.start(program);
  const Json job = cluster.wait_for_results(batch).at(0);
  CHECK(job["output"] == "resumed from " + manner);
  CHECK(job["attempts"] == 1);
}

TEST_CASE("the example C++ consumer counts primes", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  auto& consumer = cluster.start({"count-primes", cluster.ports.address().text()});
  const auto jobs = cluster.wait_for_results(cluster.submit("primes", {"200000", "many"}));
  CHECK(jobs.at(0)["output"] == "17984\n");
  CHECK(jobs.at(1)["error"] == "not a number: many");
  CHECK(consumer.stop() == 0);
}

}  // namespace
}  // namespace drainq::test
