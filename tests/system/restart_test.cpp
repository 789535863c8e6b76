#include <array>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "common/limits.h"
#include "tests/support/relay.h"
#include "tests/system/scenario.h"

namespace drainq::test {

TEST_CASE("rolling every consumer and restarting the producer starts each job exactly once",
          "[restart]") {
  // A gate before each stage of the input keeps the jobs from ending before the deploy does.
  constexpr std::size_t jobs = 1000;
  std::array<Gate, 12> stages;
  constexpr std::size_t stage_jobs = (jobs / 12) + 1;
  auto script = note_start + "case $(($1 / " + std::to_string(stage_jobs) + ")) in ";
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    script += std::to_string(stage) + ") " + stages.at(stage).pass() + ";; ";
  }
  script += "esac; " + answer_twice;

  Cluster cluster;
  cluster.start_producer();
  std::vector<Process*> consumers;
  const auto add_consumer = [&] {
    const auto name = "consumer-" + std::to_string(consumers.size());
    consumers.push_back(&cluster.start_shell_consumer("q", script, {"-j", "2", "--name", name}));
    wait_until_listed(cluster, name);
  };
  for (int added = 0; added < 3; ++added) add_consumer();
  const auto batch = cluster.submit("q", {}, numbered_lines(1, jobs));

  for (std::size_t stage = 0; stage + 1 < stages.size(); ++stage) {
    stages.at(stage).open();
    stages.at(stage).wait_for_arrivals(stage_jobs / 4);
    if (stage == 3) {
      CHECK(cluster.restart_producer(SIGTERM) == 0);
    } else if (stage == 7) {
      cluster.restart_producer(SIGKILL);
    } else {
      consumers.at(consumers.size() - 3)->signal(SIGTERM);
      add_consumer();
    }
  }
  stages.back().open();

  check_each_ran_once(cluster, batch, jobs);
  CHECK(consumers.size() == 12);
  for (auto* consumer : consumers) CHECK(consumer->stop() == 0);
}

TEST_CASE("a draining consumer finishes its running jobs and leaves the backlog to others",
          "[restart]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  const auto batch = cluster.submit("q", {"--attempts", "1"}, numbered_lines(1, 150));
  auto& leaving = cluster.start_shell_consumer(
      "q", note_start + "if [ $1 -gt 100 ]; then " + gate.pass() + "fi; " + answer_twice,
      {"-j", "2", "--name", "leaving"});
  gate.wait_for_arrivals(2);
  leaving.signal(SIGTERM);
  wait_until_listed(cluster, "leaving", true);

  start_bystander(cluster);
  REQUIRE(eventually([&] { return cluster.queue("q").at("succeeded") == 148; }));
  gate.open();
  CHECK(leaving.wait() == 0);
  CHECK(gate.arrivals() == 2);
  check_each_ran_once(cluster, batch, 150);
}

TEST_CASE("a job that outlasts the grace and ignores SIGTERM is killed and costs no attempt",
          "[restart]") {
  Cluster cluster;
  const Gate gate;
  cluster.start_producer();
  auto& consumer = cluster.start_shell_consumer("q", "trap '' TERM; echo $$ > pid; " + gate.pass(),
                                                {"-j", "1", "--grace", "500ms"});
  const auto batch = cluster.submit("q", {"1", "--attempts", "1"});
  gate.wait_for_arrivals(1);

  const auto signalled = std::chrono::steady_clock::now();
  CHECK(consumer.stop() == 4);  // It would be 3 had the drain's deadline passed.
  CHECK(std::chrono::steady_clock::now() - signalled >
        std::chrono::milliseconds{500} + limits::kill_delay);
  CHECK_FALSE(is_alive(std::stoi(cluster.dir.read("pid"))));
  CHECK(cluster.queue("q").at("waiting") == 1);
  start_bystander(cluster);
  check_each_ran_once(cluster, batch, 1);
}

TEST_CASE("jobs that fail just as the grace ends each get one further run", "[restart]") {
  constexpr int jobs = 40;
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  const auto batch = cluster.submit("q", {"--backoff", "1ms"}, numbered_lines(1, jobs));
  // They fail from 40 ms before the end of the grace to 40 ms after it, or when told to stop.
  auto& leaving = cluster.start_shell_consumer(
      "q", "trap 'exit 1' TERM; " + gate.pass() + "sleep 0.$((460 + $1 * 2)); exit 1",
      {"-j", std::to_string(jobs), "--grace", "500ms"});
  gate.wait_for_arrivals(jobs);
  start_bystander(cluster);
  leaving.signal(SIGTERM);
  gate.open();
  const int exit = leaving.wait();
  CHECK((exit == 0 || exit == 4));

  for (const auto& job : cluster.wait_for_results(batch)) {
    CHECK(job.at("state") == "succeeded");
    CHECK(job.at("attempts") <= 2);
  }
  CHECK(gate.arrivals() == jobs);
  CHECK(cluster.dir.lines("starts").size() == jobs);
}

TEST_CASE("a drain that lasts several consumer timeouts keeps its job", "[restart]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer(with_brief_timeout);
  auto& leaving = cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice);
  const auto batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);
  start_bystander(cluster);

  leaving.signal(SIGTERM);
  std::this_thread::sleep_for(3 * brief_timeout);
  gate.open();
  CHECK(leaving.wait() == 0);
  check_each_ran_once(cluster, batch, 1);
}

TEST_CASE("a draining consumer delivers its result to a producer that returns in time",
          "[restart]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  auto& leaving =
      cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice + "; : > ended");
  const auto batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);

  leaving.signal(SIGTERM);
  cluster.producer().stop(SIGKILL);
  gate.open();
  REQUIRE(eventually([&] { return exists(cluster.dir / "ended"); }));
  cluster.start_producer();
  CHECK(leaving.wait() == 0);
  CHECK(cluster.results(batch).size() == 1);
  check_each_ran_once(cluster, batch, 1);
}

TEST_CASE("a draining consumer whose producer stays away exits 3 and its job runs again",
          "[restart]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  auto& leaving = cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice,
                                               {"-j", "1", "--grace", "500ms"});
  const auto batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);

  cluster.producer().stop(SIGKILL);
  leaving.signal(SIGTERM);
  gate.open();
  CHECK(leaving.wait() == 3);
  cluster.start_producer(with_brief_timeout);
  start_bystander(cluster);
  check_answers(cluster.wait_for_results(batch), 1);
  CHECK(cluster.dir.lines("starts").size() == 2);
}

TEST_CASE("a job stays with its consumer while the producer restarts", "[restart]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice);
  const auto batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);
  start_bystander(cluster);

  for (const int signal : {SIGTERM, SIGKILL}) {
    CHECK(cluster.restart_producer(signal) == (signal == SIGTERM ? 0 : 128 + SIGKILL));
    cluster.wait_for_consumers(2);
    CHECK(cluster.queue("q").at("running") == 1);
  }
  gate.open();
  check_each_ran_once(cluster, batch, 1);
}

TEST_CASE("a consumer that drains over a slow link exits 0 only once its result is stored",
          "[restart]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer(with_brief_timeout);
  Relay relay{cluster.ports.address()};
  relay.throttle(1'000'000);
  auto& leaving = cluster.start_shell_consumer("q", gate.pass() + "yes | head -c 3000000",
                                               {"-j", "1", "--connect", relay.address().text()});
  const auto batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);

  leaving.signal(SIGTERM);
  gate.open();
  CHECK(leaving.wait() == 0);
  relay.stall();
  cluster.restart_producer(SIGKILL);
  CHECK(cluster.drainq({"results", batch}).out.size() == 3'000'000);
}

TEST_CASE("with no producer at all a submitter gives up and a consumer stops when told",
          "[restart]") {
  Cluster cluster;
  auto& consumer = cluster.start_consumer({"q", "--echo"});
  const auto submit = cluster.drainq({"submit", "q", "1", "--connect-timeout", "1500ms"});
  CHECK(submit.exit == 3);
  CHECK(contains(submit.err, cluster.ports.address().text()));
  consumer.wait_for_log("waiting");
  CHECK(consumer.stop() == 0);
}

}  // namespace drainq::test
