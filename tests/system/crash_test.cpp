#include <sched.h>

#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>

#include "common/text/time_text.h"
#include "tests/system/scenario.h"

namespace drainq::test {

TEST_CASE("a killed consumer's jobs finish elsewhere without waiting for the timeout", "[crash]") {
  Cluster cluster;
  const Gate gate;
  cluster.start_producer(with_endless_timeout);
  auto& killed = cluster.start_shell_consumer("q", gate.pass(), {"-j", "3"});
  const auto batch = cluster.submit("q", {}, numbered_lines(1, 10));
  gate.wait_for_arrivals(3);
  killed.stop(SIGKILL);
  start_bystander(cluster);
  check_each_ran_once(cluster, batch, 10);
}

TEST_CASE("a crash does not use up a job's only attempt", "[crash]") {
  Cluster cluster;
  const Gate gate;
  cluster.start_producer();
  auto& killed = cluster.start_shell_consumer("q", gate.pass());
  const auto batch = cluster.submit("q", {"1", "--attempts", "1"});
  gate.wait_for_arrivals(1);
  start_bystander(cluster);
  killed.stop(SIGKILL);
  check_each_ran_once(cluster, batch, 1);
  CHECK(cluster.show(cluster.results(batch).at(0).at("id")).at("crashes") == 1);
}

TEST_CASE("a job that kills its consumers fails and its neighbours succeed", "[crash]") {
  Cluster cluster;
  cluster.start_producer();
  const auto batch = cluster.submit("q", {"--attempts", "1"}, numbered_lines(1, 101));
  auto& waiter = cluster.start({"drainq", "results", batch, "--wait", "--json"});
  int consumers = 0;
  while (waiter.running()) {
    REQUIRE(++consumers <= 6);
    auto& consumer = cluster.start_shell_consumer(
        "q", "if [ $1 = 50 ]; then kill -KILL $CONSUMER; exec sleep 60; fi; " + answer_twice,
        {"-j", "4"}, {.wrapper = {"sh", "-c", R"(CONSUMER=$$ exec "$@")", "sh"}});
    REQUIRE(eventually([&] { return !consumer.running() || !waiter.running(); }));
  }

  CHECK(waiter.wait() == 1);
  const auto results = json_lines(waiter.out());
  REQUIRE(results.size() == 101);
  CHECK(results[49].at("state") == "failed");
  CHECK(contains(results[49].at("error").get<std::string>(), "consumer"));
  CHECK(cluster.show(results[49].at("id")).at("crashes") == 5);
  CHECK(cluster.queue("q").at("succeeded") == 100);
}

TEST_CASE("a frozen consumer's late result overwrites nothing and it takes work again", "[crash]") {
  Cluster cluster;
  Gate stale;
  Gate fresh;
  cluster.start_producer(with_brief_timeout);
  const std::string note_lease = "echo $DRAINQ_LEASE >> leases; ";
  auto& frozen =
      cluster.start_shell_consumer("q", note_lease + stale.pass() + "echo stale; : > ended");
  const auto batch = cluster.submit("q", {"1"});
  stale.wait_for_arrivals(1);

  frozen.signal(SIGSTOP);
  stale.open();
  REQUIRE(eventually([&] { return exists(cluster.dir / "ended"); }));
  cluster.start_shell_consumer("q", note_lease + fresh.pass() + "echo fresh");
  fresh.wait_for_arrivals(1);
  frozen.signal(SIGCONT);

  // The other consumer is busy, and this job's report follows the late one.
  CHECK(cluster.drainq({"submit", "q", "2", "--wait"}).out == "stale\n");
  CHECK(cluster.results(batch).empty());
  fresh.open();
  CHECK(cluster.wait_for_results(batch).at(0).at("output") == "fresh\n");
  const auto leases = cluster.dir.lines("leases");
  CHECK(std::stoull(leases.at(1)) > std::stoull(leases.at(0)));
  CHECK(frozen.stop() == 0);
}

TEST_CASE("a consumer whose CPU is taken by its jobs is not taken for dead", "[crash]") {
  Cluster cluster;
  cluster.start_producer(with_brief_timeout);
  cluster.start_shell_consumer(
      "q", note_start + "until [ -e enough ]; do :; done; " + answer_twice, {"-j", "3"},
      {.wrapper = {"taskset", "--cpu-list", std::to_string(sched_getcpu())}});
  const auto batch = cluster.submit("q", {}, numbered_lines(1, 3));
  REQUIRE(eventually([&] { return cluster.dir.lines("starts").size() == 3; }));
  start_bystander(cluster);
  std::this_thread::sleep_for(5 * brief_timeout);
  cluster.dir.write("enough", "");
  check_each_ran_once(cluster, batch, 3);
}

TEST_CASE("a producer that was frozen does not take its consumers for dead", "[crash]") {
  Cluster cluster;
  Gate gate;
  auto& producer = cluster.start_producer(with_brief_timeout);
  cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice);
  const auto batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);
  start_bystander(cluster);

  producer.signal(SIGSTOP);
  std::this_thread::sleep_for(3 * brief_timeout);
  producer.signal(SIGCONT);
  cluster.wait_for_consumers(2);
  gate.open();
  check_each_ran_once(cluster, batch, 1);
}

TEST_CASE("steps of the wall clock cause no timeouts and no stalls", "[crash]") {
  using std::chrono::hours;
  Cluster cluster;
  // libfaketime is loaded ahead of ASan, and allocates when ASan's allocator asks it for the time.
  std::string asan_options = "verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1:";
  if (const char* const given = std::getenv("ASAN_OPTIONS")) asan_options += given;
  const ProcessOptions faked{.env = {{"LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"},
                                     {"FAKETIME_TIMESTAMP_FILE", cluster.dir.write("clock", "+0")},
                                     {"FAKETIME_NO_CACHE", "1"},
                                     {"FAKETIME_DONT_FAKE_MONOTONIC", "1"},
                                     {"ASAN_OPTIONS", asan_options}}};
  Gate gate;
  cluster.start_producer({}, faked);
  cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice, {"-j", "1"}, faked);
  cluster.start_consumer({"other", "--echo"}, faked);
  const auto batch = cluster.submit("q", {"1", "--job-timeout", "30m", "--attempts", "1"});
  gate.wait_for_arrivals(1);
  start_bystander(cluster);

  for (const hours offset : {hours{1}, hours{0}, hours{-1}}) {
    const auto delayed = cluster.submit("other", {"x", "--delay", "1s"});
    cluster.dir.write("clock",
                      (offset.count() < 0 ? "" : "+") + std::to_string(offset.count()) + "h");
    CHECK(cluster.wait_for_results(delayed).at(0).at("state") == "succeeded");

    const auto probe = cluster.wait_for_results(cluster.submit("other", {"x"})).at(0);
    const std::chrono::milliseconds seen{parse_time(probe.at("finished_at").get<std::string>()) -
                                         unix_ms_now()};
    CHECK(std::chrono::round<hours>(seen) == offset);
  }
  gate.open();
  check_each_ran_once(cluster, batch, 1);
}

}  // namespace drainq::test
