#include <algorithm>
#include <string>

#include "tests/system/scenario.h"

namespace drainq::test {

TEST_CASE("nine jobs on three slots run three at a time and each has its own outcome",
          "[dispatch]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer(
      "q",
      "echo + >> marks; " + gate.pass() +
          "sleep 1; echo - >> marks; "
          "if [ $(($1 % 2)) = 1 ]; then echo \"$1 is odd\" >&2; exit 1; fi; " +
          answer_twice,
      {"-j", "3"});
  auto& submit = cluster.start({"drainq", "submit", "q", "--attempts", "1", "--wait", "--json"},
                               {.input = numbered_lines(1, 9)});
  gate.wait_for_arrivals(3);
  gate.open();

  CHECK(submit.wait() == 1);
  CHECK(most_at_once(cluster.dir.lines("marks")) == 3);
  const auto results = json_lines(submit.out());
  REQUIRE(results.size() == 9);
  for (int number = 1; number <= 9; ++number) {
    const auto& job = results[number - 1];
    if (number % 2 == 1) {
      CHECK(job.at("state") == "failed");
      CHECK(job.at("error") == "exit status 1: " + std::to_string(number) + " is odd");
    } else {
      CHECK(job.at("state") == "succeeded");
      CHECK(job.at("output") == std::to_string(number * 2) + "\n");
    }
  }
}

TEST_CASE("3000 failing jobs deadlock nothing and print ten errors and a count", "[dispatch]") {
  Cluster cluster;
  cluster.start_producer();
  auto& consumer = cluster.start_consumer({"q", "-j", "4", "--", "false"});
  const auto submit = cluster.drainq({"submit", "q", "--attempts", "1", "--wait"},
                                     {.input = numbered_lines(1, 3000)});
  CHECK(submit.exit == 1);
  CHECK(std::ranges::count_if(split_lines(submit.err), [](const std::string& line) {
          return contains(line, "exit status 1");
        }) == 10);
  CHECK(contains(submit.err, "2990 more"));
  CHECK(cluster.queue("q").at("failed") == 3000);
  CHECK(consumer.stop() == 0);
}

TEST_CASE("an endless job holds up none of the jobs behind it", "[dispatch]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  const auto batch = cluster.submit("q", {}, numbered_lines(1, 51));
  cluster.start_shell_consumer(
      "q", note_start + "if [ $1 = 1 ]; then " + gate.pass() + "fi; " + answer_twice, {"-j", "2"});
  REQUIRE(eventually([&] { return cluster.queue("q").at("succeeded") == 50; }));
  gate.open();
  check_each_ran_once(cluster, batch, 51);
}

TEST_CASE("consumers that join in mid-backlog take over what a busy one had prefetched",
          "[dispatch]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  const auto batch = cluster.submit("q", {}, numbered_lines(1, 104));
  // The quick jobs make the first consumer ask for more than it has slots.
  const auto script = note_start + "if [ $1 -gt 100 ]; then " + gate.pass() + "fi; " + answer_twice;
  cluster.start_shell_consumer("q", script);
  gate.wait_for_arrivals(1);
  for (int added = 0; added < 3; ++added) cluster.start_shell_consumer("q", script);
  gate.wait_for_arrivals(4);
  gate.open();
  check_each_ran_once(cluster, batch, 104);
}

TEST_CASE("groups run side by side and in order across a drain and a retry and a restart",
          "[dispatch]") {
  const std::string groups = "abcde";
  Cluster cluster;
  Gate first;
  Gate before_restart;
  cluster.start_producer();
  const auto script =
      "group=${1%?}; step=${1#?}; echo begin $step >> $group; case $step in 1) " + first.pass() +
      ";; 4) " + before_restart.pass() +
      ";; esac; echo end $step >> $group; [ $step != 2 ] || [ $DRAINQ_ATTEMPT = 2 ]";
  std::string records;
  for (const char group : groups) {
    for (const char step : std::string{"12345"}) {
      records += Json{{"payload", std::string{group, step}}, {"group", std::string{group}}}.dump();
      records += '\n';
    }
  }
  const auto batch = cluster.submit("q", {"--jsonl", "-", "--backoff", "100ms"}, records);

  auto& drained = cluster.start_shell_consumer("q", script, {"-j", "2", "--name", "drained"});
  first.wait_for_arrivals(2);
  for (int added = 0; added < 2; ++added) cluster.start_shell_consumer("q", script, {"-j", "4"});
  first.wait_for_arrivals(groups.size());
  drained.signal(SIGTERM);
  wait_until_listed(cluster, "drained", true);
  first.open();
  CHECK(drained.wait() == 0);

  before_restart.wait_for_arrivals(groups.size());
  cluster.restart_producer(SIGKILL);
  cluster.wait_for_consumers(2);
  before_restart.open();

  CHECK(cluster.drainq({"results", batch, "--wait"}).exit == 0);
  std::string in_order;
  for (const char step : std::string{"122345"}) {
    in_order += std::string{"begin "} + step + "\nend " + step + "\n";
  }
  for (const char group : groups) CHECK(cluster.dir.read(std::string{group}) == in_order);
}

TEST_CASE("a concurrency limit holds across four consumers and a producer restart", "[dispatch]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  REQUIRE(cluster.drainq({"limit", "q", "--concurrency", "2"}).exit == 0);
  const auto script = note_start + "echo + >> marks; " + gate.pass() +
                      "sleep 0.02; echo - >> marks; " + answer_twice;
  for (int added = 0; added < 4; ++added) cluster.start_shell_consumer("q", script, {"-j", "2"});
  cluster.wait_for_consumers(4);
  const auto batch = cluster.submit("q", {}, numbered_lines(1, 40));
  gate.wait_for_arrivals(2);

  cluster.restart_producer(SIGKILL);
  cluster.wait_for_consumers(4);
  CHECK(cluster.queue("q").at("blocked_by") == "concurrency");
  gate.open();
  check_each_ran_once(cluster, batch, 40);
  CHECK(most_at_once(cluster.dir.lines("marks")) == 2);
}

}  // namespace drainq::test
