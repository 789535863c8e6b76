#include <algorithm>
#include <chrono>
#include <csignal>
#include <set>
#include <string>
#include <thread>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

TEST_CASE("queues of one consumer.toml take turns, and a broken one starves no other",
          "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.dir.write("consumer.toml", R"(
    slots = 9
    [queues.many]
    command = ["sh", "-c", "echo $DRAINQ_QUEUE >> order; sleep 0.05"]
    [queues.few]
    command = ["sh", "-c", "echo $DRAINQ_QUEUE >> order; sleep 0.05"]
    [queues.broken]
    command = ["sleep", "600"]
    persistent = true
  )");
  cluster.submit("broken", {"x"});
  const auto many = cluster.submit("many", {}, numbered_lines(1, 12));
  const auto few = cluster.submit("few", {"1", "2"});
  auto& consumer =
      cluster.start_consumer({"--config", "consumer.toml"}, {.env = {{"DRAINQ_SLOTS", "1"}}});
  CHECK(cluster.wait_for_results(many).size() == 12);
  CHECK(cluster.wait_for_results(few).size() == 2);
  const auto order = cluster.dir.lines("order");
  REQUIRE(order.size() == 14);
  CHECK(std::count(order.begin(), order.begin() + 6, "few") == 2);
  CHECK(cluster.queue("broken")["waiting"] == 1);
  CHECK(cluster.status()["consumers"].at(0)["slots"] == 1);
  CHECK(consumer.stop() == 0);
}

TEST_CASE("the health probe passes only while the loop turns and the producer is heard",
          "[handlers]") {
  Cluster cluster;
  cluster.env["TMPDIR"] = cluster.dir.path();
  const auto probe = [&](const Args& args = {}) {
    return cluster.start_consumer(join({"--health"}, args)).finish();
  };
  const auto comes_to_say = [&](int exit, const std::string& text) {
    return eventually([&] {
      const Finished finished = probe();
      return finished.exit == exit && contains(finished.out, text);
    });
  };
  CHECK(probe().exit == 1);
  auto& consumer = cluster.start_consumer({"q", "--echo", "--name", "good"});
  consumer.wait_for_log("waiting for the producer");
  CHECK(probe().exit == 1);
  cluster.start_producer({"--consumer-timeout", "2s"});
  CHECK(comes_to_say(0, "healthy"));

  cluster.producer().signal(SIGSTOP);
  CHECK(comes_to_say(1, "not lately heard"));
  cluster.producer().signal(SIGCONT);
  CHECK(comes_to_say(0, "healthy"));
  consumer.signal(SIGSTOP);
  CHECK(comes_to_say(1, "stopped or stuck"));
  consumer.signal(SIGCONT);

  auto& broken = cluster.start_consumer({"q", "--persistent", "--", "false"});
  broken.wait_for_log("connected");
  CHECK(eventually([&] { return probe({"--name", "good"}).exit == 0; }));
  CHECK(probe().exit == 1);
  broken.stop(SIGKILL);
  CHECK(comes_to_say(0, "healthy"));
  cluster.env["DRAINQ_NAME"] = "outranked";
  CHECK(comes_to_say(0, "healthy"));
}

TEST_CASE("a consumer that cannot reach the results socket says so and takes no job",
          "[handlers]") {
  Cluster cluster;
  cluster.env["TMPDIR"] = cluster.dir.path();
  cluster.start_producer();
  const auto batch = cluster.submit("q", {"x"});
  const std::string nowhere = "unix:" + (cluster.dir / "nowhere").string();
  auto& cut_off = cluster.start_consumer({"q", "--results-address", nowhere, "--", "false"});
  cut_off.wait_for_log("not its results socket at " + nowhere);
  CHECK(cluster.queue("q")["running"] == 0);
  CHECK(cluster.start_consumer({"--health"}).wait() == 1);
  cluster.start_consumer({"q", "--echo"});
  CHECK(cluster.wait_for_results(batch).at(0)["attempts"] == 1);
  CHECK(cut_off.stop() == 0);
}

TEST_CASE("SIGTERM repeated up to the last moment does not change a consumer's exit code",
          "[handlers]") {
  Cluster cluster;
  auto& consumer = cluster.start_consumer({"q", "--", "cat"});
  consumer.wait_for_log("serves");
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (consumer.running() && std::chrono::steady_clock::now() < deadline) {
    consumer.signal(SIGTERM);
    std::this_thread::sleep_for(std::chrono::microseconds{50});
  }
  CHECK(consumer.wait() == 0);
}

TEST_CASE("the example consumer.toml serves the shell and Python examples", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"--config", "examples/consumer.toml"}, {.cwd = source_dir()});
  const std::string file = cluster.dir.write("abc", "abc");
  const auto sums = cluster.wait_for_results(cluster.submit("checksums", {file, "/no/such"}));
  CHECK(sums.at(0)["output"] == run({"sha256sum", file}).out);
  CHECK(sums.at(1)["error"] == "exit status 65: not a file: /no/such");
  const auto counts = cluster.wait_for_results(cluster.submit("words", {}, "to be to\n\xff\n"));
  CHECK(Json::parse(counts.at(0).value("output", "")) == Json{{"to", 2}, {"be", 1}});
  CHECK(counts.at(1)["error"] == "the payload is not UTF-8 text");
}

TEST_CASE("a script that checkpoints crosses three deploys and a crash on its first attempt",
          "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  const auto deploy = [&](const std::string& step_seconds) -> Process& {
    return cluster.start_consumer(
        {"q", "--grace", "100ms", "--", source_dir() / "examples/resumable.sh", "{}"},
        {.env = {{"STEP_SECONDS", step_seconds}}});
  };
  const auto taken = [&] { return cluster.dir.lines("steps-1.log"); };
  const auto repeats = [&] {
    const auto steps = taken();
    return steps.size() - std::set(steps.begin(), steps.end()).size();
  };
  const auto take_steps = [&](std::size_t count) {
    const std::size_t goal = taken().size() + count;
    REQUIRE(eventually([&] { return taken().size() >= goal; }));
  };

  const auto batch = cluster.submit("q", {"80"});
  for (std::size_t deploys = 1; deploys <= 3; ++deploys) {
    Process& consumer = deploy("0.1");
    take_steps(3);
    CHECK(repeats() < deploys);
    CHECK(consumer.stop() == 4);
  }

  // Twenty steps outlast the 2 s within which a checkpoint is stored.
  const std::size_t before_crash = taken().size();
  Process& doomed = deploy("0.1");
  take_steps(25);
  CHECK(repeats() <= 3);
  doomed.stop(SIGKILL);
  const std::size_t at_crash = taken().size();
  deploy("0");

  const Json job = cluster.wait_for_results(batch).at(0);
  CHECK(job["output"] == "finished 80 steps\n");
  CHECK(job["attempts"] == 1);
  const auto steps = taken();
  CHECK(std::set(steps.begin(), steps.end()).size() == 80);
  CHECK(std::stoi(steps.at(at_crash + 1)) > std::stoi(steps.at(before_crash + 1)));
}

TEST_CASE("an option that is typed outranks the variable of its rival", "[handlers]") {
  Cluster cluster;
  cluster.dir.write("consumer.toml", "[queues.filed]\necho = true\n");
  cluster.env["DRAINQ_STORE"] = "not a URL";
  cluster.start_producer({"--data", "typed"});
  CHECK_FALSE(cluster.dir.read("typed/drainq.db").empty());
  const Finished both =
      cluster.drainq({"serve", "--data=typed", "--store", "x"}, {.env = {{"DRAINQ_DATA", "d"}}});
  CHECK(contains(both.err, "not both"));

  cluster.env["DRAINQ_CONFIG"] = "consumer.toml";
  cluster.start_consumer({"typed", "--echo"}).wait_for_log("serves typed");
  cluster.start_consumer({}).wait_for_log("serves filed");
  cluster.env["DRAINQ_START_TIMEOUT"] = "1m";
  cluster.env["DRAINQ_ECHO"] = cluster.env["DRAINQ_PERSISTENT"] = "1";
  cluster.start_consumer({"--config=consumer.toml"}).wait_for_log("serves filed");
  CHECK(cluster.start_consumer({"--config", "consumer.toml", "--echo"}).wait() == 2);
}

}  // namespace
}  // namespace drainq::test
