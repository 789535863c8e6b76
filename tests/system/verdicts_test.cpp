#include <csignal>
#include <string>

#include "tests/support/files.h"
#include "tests/system/scenario.h"

namespace drainq::test {

TEST_CASE("a broken consumer is quarantined, and returns when it is mended", "[verdicts]") {
  Cluster cluster;
  Gate gate;
  auto& producer = cluster.start_producer();
  cluster.start_shell_consumer("q", "test -e mended", {"-j", "1", "--name", "a-sick"});
  cluster.start_shell_consumer("q", gate.pass() + "true", {"-j", "1", "--name", "b-well"});
  cluster.wait_for_consumers(2);
  const auto batch =
      cluster.submit("q", {"--attempts", "2", "--backoff", "1ms"}, numbered_lines(1, 100));

  REQUIRE(eventually([&] { return cluster.status()["consumers"][0]["quarantined"] == Json{"q"}; }));
  CHECK(contains(cluster.drainq({"status"}).out, "Quarantined: consumer a-sick"));
  CHECK(eventually([&] {
    return contains(producer.err(), "a-sick is quarantined on queue q: it failed 5 of 5");
  }));
  cluster.dir.write("mended", "");
  REQUIRE(eventually([&] { return cluster.status()["consumers"][0]["quarantined"].empty(); }));
  gate.open();
  for (const auto& job : cluster.wait_for_results(batch)) CHECK(job.at("state") == "succeeded");
}

TEST_CASE("a broken release is rejected until an operator accepts it", "[verdicts]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"q", "--echo", "-j", "1", "--release", "v1"});
  cluster.wait_for_consumers(1);
  cluster.start_shell_consumer("q", "exit 1", {"-j", "1", "--release", "shop/web:2"});
  cluster.wait_for_consumers(2);
  CHECK(cluster.drainq({"release", "wait", "v1"}).exit == 0);
  CHECK(cluster.drainq({"release", "wait", "shop/web:2", "--timeout", "0s"}).exit == 4);
  CHECK(cluster.drainq({"release", "wait", "unseen", "--timeout", "0s"}).exit == 4);
  CHECK(cluster.drainq({"release", "accept", "unseen"}).exit == 2);

  // With a limit nothing is prefetched, so the quick consumer cannot take every job at once.
  REQUIRE(cluster.drainq({"limit", "q", "--concurrency", "1"}).exit == 0);
  const auto batch =
      cluster.submit("q", {"--attempts", "2", "--backoff", "1ms"}, numbered_lines(1, 200));
  const auto waited = cluster.drainq({"release", "wait", "shop/web:2"});
  CHECK(waited.exit == 1);
  CHECK(contains(waited.out, "shop/web:2 is rejected on queue q: it failed"));
  for (const auto& job : cluster.wait_for_results(batch)) {
    REQUIRE(job.at("state") == "succeeded");
    REQUIRE(job.at("release") == "v1");
    if (job.at("attempts") == 2) {
      CHECK(cluster.show(job.at("id"))["runs"][0]["release"] == "shop/web:2");
    }
  }

  cluster.restart_producer(SIGKILL);
  const Json release = cluster.status()["releases"][0];
  CHECK(release.at("name") == "shop/web:2");
  CHECK(release.at("verdict") == "rejected");
  CHECK(release.at("failed") >= 8);
  CHECK(cluster.drainq({"release", "accept", "shop/web:2"}).exit == 0);
  CHECK(cluster.drainq({"release", "wait", "shop/web:2"}).exit == 0);
}

TEST_CASE("a release that hangs gets no verdict, and is seen to hold its job", "[verdicts]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer("q", gate.pass() + "true", {"-j", "1", "--release", "v1"});
  cluster.wait_for_consumers(1);
  cluster.start_shell_consumer("q", gate.pass() + "true", {"-j", "1", "--release", "v2"});
  cluster.wait_for_consumers(2);
  cluster.submit("q", {}, numbered_lines(1, 2));
  CHECK(eventually([&] {
    const auto waited = cluster.drainq({"release", "wait", "v2", "--timeout", "0s"});
    return waited.exit == 4 && contains(waited.out, "; it holds 1 job");
  }));
  gate.open();
}

TEST_CASE("a release holds a job only on the queue that it is from", "[verdicts]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer("q,idle", gate.pass() + "true", {"-j", "1", "--release", "v1"});
  cluster.wait_for_consumers(1);
  cluster.start_shell_consumer("q,idle", gate.pass() + "true", {"-j", "1", "--release", "v2"});
  cluster.wait_for_consumers(2);
  cluster.submit("q", {}, numbered_lines(1, 2));
  gate.wait_for_arrivals(2);
  CHECK(contains(cluster.drainq({"release", "list", "--queue", "q"}).out, "; it holds 1 job"));
  const auto idle = cluster.drainq({"release", "list", "--queue", "idle"}).out;
  CHECK(contains(idle, "v2 is on trial"));
  CHECK_FALSE(contains(idle, "holds"));
  gate.open();
}

TEST_CASE("a breaker holds a queue through an outage, and no job fails", "[verdicts]") {
  Cluster cluster;
  cluster.start_producer();
  CHECK(cluster.drainq({"limit", "q", "--breaker", "maybe"}).exit == 2);
  CHECK(cluster.drainq({"limit", "q", "--breaker", "on"}).out == "queue q: breaker on\n");
  cluster.start_shell_consumer("q", "test -e up", {"-j", "2"});
  const auto batch =
      cluster.submit("q", {"--attempts", "3", "--backoff", "1ms"}, numbered_lines(1, 60));

  REQUIRE(eventually([&] { return cluster.queue("q")["blocked_by"] == "breaker"; }));
  cluster.dir.write("up", "");
  for (const auto& job : cluster.wait_for_results(batch)) CHECK(job.at("state") == "succeeded");
  CHECK(cluster.queue("q")["breaker"] == "closed");
}

}  // namespace drainq::test
