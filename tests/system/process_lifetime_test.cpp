#include <csignal>
#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/support/gate.h"

namespace drainq::test {
namespace {

// Answers with its process id. A payload says what else to do.
constexpr const char* leaking_handler = R"py(
import json, os, sys, time
def send(**message): print(json.dumps(message), flush=True)
def note(name, text):
    with open(name, "a") as file: print(text, file=file)
note("slots", os.environ["DRAINQ_SLOT"])
while os.path.exists("slow"): time.sleep(0.01)
send(ready=True)
for line in sys.stdin:
    job = json.loads(line)
    note("runs", job["id"])
    if job["payload"] == "leak": leak = b"x" * (200 << 20)
    if job["payload"] == "log":
        print('{"level":"info"}', file=sys.stderr, flush=True)
        send(id=job["id"], log="kept")
    while job["payload"] == "hold" and not os.path.exists("go"): time.sleep(0.01)
    send(id=job["id"], output=str(os.getpid()))
note("exits", os.getpid())
)py";

struct LeakingCluster : Cluster {
  LeakingCluster() {
    start_producer();
    dir.write("handler.py", leaking_handler);
  }

  Process& start_with_table(const std::string& settings, const Args& args = {}) {
    dir.write("consumer.toml",
              "[queues.q]\ncommand = ['python3', 'handler.py']\npersistent = true\n" + settings);
    return start_consumer(join({"--config", "consumer.toml"}, args));
  }

  std::string process_of(const std::string& payload) {
    return wait_for_results(submit("q", {payload})).at(0)["output"];
  }
};

TEST_CASE("a process is replaced after --max-jobs, and no job is repeated", "[handlers]") {
  LeakingCluster cluster;
  auto& consumer = cluster.start_with_table(GENERATE("", "on_demand = true", "per_process = 4"),
                                            {"-j", "4", "--max-jobs", "10"});
  std::map<std::string, int> jobs;
  for (const Json& job : cluster.wait_for_results(cluster.submit("q", {}, numbered_lines(1, 60)))) {
    ++jobs[job["output"]];
  }
  for (const auto& [process, count] : jobs) CHECK(count <= 10);
  CHECK(jobs.size() <= 9);
  CHECK(cluster.dir.lines("runs").size() == 60);
  CHECK(consumer.stop() == 0);
  CHECK(cluster.dir.lines("exits").size() >= jobs.size());
}

TEST_CASE("a process past --max-memory is replaced, also behind a wrapper", "[handlers]") {
  LeakingCluster cluster;
  cluster.start_consumer({"q", "--persistent", "--max-memory", "100MiB", "--", "sh", "-c",
                          "python3 handler.py; true"});
  const std::string first = cluster.process_of("a");
  CHECK(cluster.process_of("leak") == first);
  CHECK(cluster.process_of("b") != first);
  CHECK(cluster.dir.lines("runs").size() == 3);
  CHECK(cluster.start_consumer({"q", "--max-jobs", "1", "--", "true"}).wait() == 2);
}

TEST_CASE("a job that waits for its process to start uses none of its timeout", "[handlers]") {
  LeakingCluster cluster;
  cluster.start_with_table("on_demand = true\n[queues.clock]\ncommand = ['sleep', '100']",
                           {"-j", "8"});
  CHECK(cluster.process_of("a") == cluster.process_of("b"));
  CHECK(cluster.dir.lines("slots").size() == 1);

  cluster.dir.write("slow", "");
  cluster.submit("q", {"hold"});
  const auto waiting = cluster.submit("q", {"--attempts", "1", "--job-timeout", "1s", "c"});
  REQUIRE(eventually([&] { return cluster.dir.lines("slots").size() == 2; }));
  cluster.wait_for_results(
      cluster.submit("clock", {"--attempts", "1", "--job-timeout", "1s", "x"}));
  std::filesystem::remove(cluster.dir.path() / "slow");
  CHECK(cluster.wait_for_results(waiting).at(0)["state"] == "succeeded");
  CHECK(cluster.dir.lines("slots").size() == 2);
}

TEST_CASE("a job that waits for its process can be cancelled, and goes back in a drain",
          "[handlers]") {
  LeakingCluster cluster;
  auto& consumer = cluster.start_with_table("on_demand = true", {"-j", "3", "--grace", "inf"});
  cluster.process_of("a");
  cluster.dir.write("slow", "");
  cluster.submit("q", {"hold", "b"});
  const auto cancelled = cluster.submit("q", {"c"});
  REQUIRE(eventually([&] { return cluster.dir.lines("slots").size() == 3; }));
  CHECK(cluster.drainq({"cancel", "--batch", cancelled}).exit == 0);
  CHECK(cluster.wait_for_results(cancelled).at(0)["state"] == "cancelled");
  consumer.signal(SIGTERM);
  REQUIRE(eventually([&] { return cluster.queue("q")["waiting"] == 1; }));
  cluster.dir.write("go", "");
  CHECK(consumer.wait() == 0);
  CHECK(cluster.dir.lines("runs").size() == 2);
}

TEST_CASE("handlers with slots of their own are one consumer, whose processes are numbered",
          "[handlers]") {
  LeakingCluster cluster;
  Gate gate;
  cluster.dir.write("held.sh", "echo $DRAINQ_SLOT >> slots; " + gate.pass());
  auto& consumer = cluster.start_with_table("slots = 2\n[queues.held]\ncommand = ['sh', 'held.sh']",
                                            {"-j", "3", "--grace", "inf"});
  cluster.submit("held", {"a", "b", "c", "d", "e"});
  cluster.submit("q", {"hold", "hold", "hold"});
  gate.wait_for_arrivals(3);
  REQUIRE(eventually([&] { return cluster.dir.lines("runs").size() == 2; }));
  const auto slots = cluster.dir.lines("slots");
  CHECK(std::multiset(slots.begin(), slots.end()) ==
        std::multiset<std::string>{"0", "1", "2", "3", "4"});
  const Json consumers = cluster.status()["consumers"];
  REQUIRE(consumers.size() == 1);
  CHECK(consumers[0]["slots"] == 5);
  CHECK(consumers[0]["running"] == 5);

  // The first pool has drained, and a second Ctrl-C still reaches the other.
  consumer.signal(SIGINT);
  consumer.wait_for_log("waiting for 3 running");
  gate.open();
  REQUIRE(eventually([&] { return cluster.queue("held")["succeeded"] == 3; }));
  CHECK(consumer.stop(SIGINT) == 4);
  CHECK(cluster.queue("q")["waiting"] == 3);
}

TEST_CASE("a handler's own log is passed on as it is", "[handlers]") {
  LeakingCluster cluster;
  auto& consumer = cluster.start_with_table("own_log = true");
  CHECK(cluster.wait_for_results(cluster.submit("q", {"log"})).at(0)["stderr"] == "kept\n");
  consumer.wait_for_log("\n{\"level\":\"info\"}\n");
  CHECK_FALSE(contains(consumer.err(), "kept"));
}

}  // namespace
}  // namespace drainq::test
