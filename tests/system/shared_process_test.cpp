#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iterator>
#include <set>
#include <string>
#include <vector>

#include "common/limits.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

// The payload says what to do. The jobs that hold are answered, last first, by one that releases.
constexpr const char* juggling_handler = R"py(
import json, os, sys
def send(**message): print(json.dumps(message), flush=True)
def note(name, text):
    with open(name, "a") as file: print(text, file=file)
note("starts", os.getpid())
send(ready=True)
held = {}
for line in sys.stdin:
    job = json.loads(line)
    id, what = job["id"], job.get("payload")
    if job.get("stop"):
        if held.get(id) == "hold":
            del held[id]
            send(id=id, stopped=True)
        elif held.get(id) == "abort":
            del held[id]
            send(id=id, stopped=True)
            send(id=id, error="aborted")
    elif what == "quit":
        send(id=id, stopped=True)
    elif what in ("hold", "deaf", "abort"):
        held[id] = what
        send(id=id, log=f"holding {id}")
        note("held", id)
    elif what == "release":
        while held: send(id=held.popitem()[0], output="released")
        send(id=id, output=job["queue"])
    elif what == "retire":
        send(id=id, output="last", retire=True)
    elif what == "bare":
        send(id=id)
    elif what == "half":
        send(output="\ud83d", id=id)
    elif what == "twice":
        send(id=float(id), output="once", error="")
        send(id=id, error="twice")
    elif what == "nan":
        send(id=id, output=float("nan"))
    else:
        sys.exit("out of luck")
)py";

struct JugglingCluster : Cluster {
  explicit JugglingCluster(const Args& args = {"q", "--per-process", "10"}) {
    start_producer();
    dir.write("handler.py", juggling_handler);
    consumer = &start_consumer(join(args, {"--persistent", "--", "python3", "handler.py"}));
  }

  void wait_until_held(std::size_t count) {
    REQUIRE(eventually([&] { return dir.lines("held").size() == count; }));
  }

  Json run_one(const Args& args, const std::string& queue = "q") {
    return wait_for_results(submit(queue, join({"--attempts", "1"}, args))).at(0);
  }

  void release_and_check(const std::string& batch) {
    CHECK(run_one({"release"})["output"] == "q");
    const auto jobs = wait_for_results(batch);
    REQUIRE(jobs.size() == 2);
    for (const Json& job : jobs) {
      CHECK(job["output"] == "released");
      CHECK(job["attempts"] == 1);
      CHECK(job["stderr"] == "holding " + job["id"].dump() + "\n");
    }
  }

  Process* consumer = nullptr;
};

TEST_CASE("a job in a shared process is stopped or fails alone", "[handlers]") {
  JugglingCluster cluster;
  const auto others = cluster.submit("q", {"--attempts", "1", "hold", "hold"});
  const auto cancelled = cluster.submit("q", {"hold"});
  cluster.wait_until_held(3);
  CHECK(cluster.drainq({"cancel", "--batch", cancelled}).exit == 0);
  CHECK(cluster.wait_for_results(cancelled).at(0)["state"] == "cancelled");
  CHECK(
      contains(cluster.run_one({"hold", "--job-timeout", "50ms"}).value("error", ""), "timed out"));
  CHECK(contains(cluster.run_one({"nan"}).value("error", ""), R"("output" has NaN)"));
  CHECK(contains(cluster.run_one({"abort", "--job-timeout", "50ms"}).value("error", ""),
                 "timed out"));
  CHECK(contains(cluster.run_one({"bare"}).value("error", ""), R"(neither "output" nor)"));
  CHECK(contains(cluster.run_one({"half"}).value("error", ""), "half of a surrogate pair"));
  CHECK(cluster.run_one({"twice"})["output"] == "once");
  CHECK(contains(cluster.run_one({"quit"}).value("error", ""), "without being told to"));
  cluster.release_and_check(others);
  CHECK(cluster.dir.lines("starts").size() == 1);
}

TEST_CASE("a shared process that does not stop a job gets no more, and ends after its others",
          "[handlers]") {
  JugglingCluster cluster;
  const auto other = cluster.submit("q", {"--attempts", "1", "hold"});
  const auto deaf = cluster.submit("q", {"--attempts", "1", "--job-timeout", "50ms", "deaf"});
  cluster.consumer->wait_for_log("did not stop job 2");
  CHECK(cluster.run_one({"release"})["output"] == "q");
  const auto processes = cluster.dir.lines("starts");
  CHECK(processes.size() == 2);
  CHECK(cluster.show(1)["state"] == "running");
  CHECK(cluster.show(2)["state"] == "running");

  CHECK(cluster.drainq({"cancel", "--batch", other}).exit == 0);
  CHECK(contains(cluster.wait_for_results(deaf).at(0).value("error", ""), "timed out"));
  CHECK(::kill(std::stoi(processes.at(0)), 0) != 0);
  CHECK(cluster.run_one({"release"})["output"] == "q");
  CHECK(cluster.dir.lines("held").size() == 2);
  CHECK(cluster.dir.lines("starts") == processes);
}

TEST_CASE("a shared process that asks to retire keeps its jobs and gets no more", "[handlers]") {
  JugglingCluster cluster;
  cluster.submit("q", {"hold"});
  CHECK(cluster.run_one({"retire"})["output"] == "last");
  CHECK(cluster.run_one({"release"})["output"] == "q");
  CHECK(cluster.show(1)["state"] == "running");
  CHECK(cluster.dir.lines("held").size() == 1);
}

TEST_CASE("a shared process that dies with one job fails that attempt", "[handlers]") {
  JugglingCluster cluster;
  CHECK(cluster.run_one({"die"})["error"] == "the handler died: exit status 1: out of luck");
}

TEST_CASE("a process that closes its channel and lives on is killed for that", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"q", "--persistent", "--channel", "--", "python3", "-c", R"py(
import os, signal, socket
channel = socket.socket(fileno=int(os.environ["DRAINQ_FD"]))
channel.sendall(b'{"ready":true}\n')
channel.recv(4096)
channel.shutdown(socket.SHUT_WR)
signal.pause()
)py"});
  CHECK(cluster.wait_for_results(cluster.submit("q", {"--attempts", "1", "a"})).at(0)["error"] ==
        "the handler died: killed, since it had closed its channel");
}

TEST_CASE("a shared process that dies with several jobs counts a crash for each", "[handlers]") {
  JugglingCluster cluster;
  const auto others = cluster.submit("q", {"--attempts", "1", "hold", "hold"});
  cluster.wait_until_held(2);
  ::kill(std::stoi(cluster.dir.read("starts")), SIGKILL);
  cluster.wait_until_held(4);
  cluster.release_and_check(others);
  CHECK(cluster.show(1)["crashes"] == 1);
  CHECK(cluster.show(2)["crashes"] == 1);
}

TEST_CASE("a drain stops the jobs of shared processes and hands them back", "[handlers]") {
  JugglingCluster cluster{{"q", "-j", "5", "--per-process", "2", "--grace", "0"}};
  cluster.submit("q", {"--attempts", "1", "hold", "hold", "hold", "hold", "deaf", "hold"});
  cluster.wait_until_held(5);
  CHECK(cluster.consumer->stop() == 4);
  CHECK(cluster.dir.lines("starts").size() == 3);
  CHECK(cluster.queue("q")["waiting"] == 6);
}

TEST_CASE("one process serves the most queues that a consumer may have", "[handlers]") {
  std::string queues = "q";
  for (std::size_t i = 1; i < limits::queues_per_consumer; ++i) queues += ",q" + std::to_string(i);
  JugglingCluster cluster{{queues, "--per-process", "2"}};
  for (const std::string queue : {"q4095", "q", "q300"}) {
    CHECK(cluster.run_one({"release"}, queue)["output"] == queue);
  }
  CHECK(cluster.dir.lines("starts").size() == 1);
  CHECK(cluster.start_consumer({queues + ",more", "--echo"}).wait() == 2);
}

TEST_CASE("a shared process and a command take their jobs from one set of slots", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.dir.write("handler.py", juggling_handler);
  cluster.dir.write("consumer.toml", R"(
    slots = 3
    [queues."a,b"]
    command = ["python3", "handler.py"]
    persistent = true
    per_process = 3
    [queues.c]
    command = ["printenv", "DRAINQ_QUEUE"]
  )");
  std::string input;
  for (int i = 0; i < 50; ++i) input += "release\n";
  const std::vector batches{cluster.submit("a", {}, input), cluster.submit("b", {}, input),
                            cluster.submit("c", {}, input)};
  cluster.start_consumer({"--config", "consumer.toml"});
  std::multiset<std::string> outputs;
  for (const std::string& batch : batches) {
    for (const Json& job : cluster.wait_for_results(batch)) outputs.insert(job.value("output", ""));
  }
  for (const char* output : {"a", "b", "c\n"}) CHECK(outputs.count(output) == 50);
}

TEST_CASE("the work in the Node.js example may return nothing", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  std::string example = read_file(source_dir() / "examples/wait.mjs");
  cluster.dir.write("wait.mjs", example.insert(example.find("return `waited") + 6, ";"));
  cluster.start_consumer(
      {"q", "--persistent", "--channel", "--per-process", "2", "--", "node", "wait.mjs"});
  const Json job = cluster.wait_for_results(cluster.submit("q", {"--attempts", "1", "1"})).at(0);
  CHECK(job["state"] == "succeeded");
  CHECK(job["output"].get<std::string>().empty());
}

TEST_CASE("the Node.js example keeps 1000 jobs waiting, which cost the consumer no threads",
          "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  auto& consumer = cluster.start_consumer(
      {"waits", "--persistent", "--channel", "--per-process", "1000", "--", "examples/wait.mjs"},
      {.cwd = source_dir()});
  const auto quick =
      cluster.wait_for_results(cluster.submit("waits", {"--attempts", "1", "1", "x"}));
  CHECK(quick.at(0)["output"] == "waited 1 ms");
  CHECK(contains(quick.at(1).value("error", ""), "not a number"));

  const std::size_t before = consumer.peak_memory();
  const auto batch = cluster.submit("waits", {}, numbered_lines(900'001, 901'000));
  REQUIRE(eventually([&] {
    return std::ranges::count_if(split_lines(consumer.err()), [](const std::string& line) {
             return contains(line, "waiting for 90");
           }) == 1000;
  }));
  const std::filesystem::directory_iterator threads{"/proc/" + std::to_string(consumer.pid()) +
                                                    "/task"};
  CHECK(std::distance(begin(threads), end(threads)) < 10);
  if (!sanitized) CHECK(consumer.peak_memory() < before + (4 * limits::mib));

  CHECK(cluster.drainq({"cancel", "--batch", batch}).exit == 0);
  CHECK(cluster.wait_for_results(batch).size() == 1000);
  CHECK(consumer.stop() == 0);
}

}  // namespace
}  // namespace drainq::test
