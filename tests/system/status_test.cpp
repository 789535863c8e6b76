// What `status`, `show` and `list` tell of jobs that are not doing well.
#include <csignal>
#include <string>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

TEST_CASE("status, show and list tell of attempts that fail while no job has", "[status]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", R"(printf 'first\nno \033[2Jdisk\n' >&2; exit 3)");
  cluster.submit("q", {"a", "b", "--backoff", "1h"});
  REQUIRE(eventually([&] { return cluster.queue("q")["delayed"] == 2; }));

  const auto queue = cluster.queue("q");
  CHECK(queue["failed"] == 0);
  CHECK(queue["recent_attempts"] == 2);
  CHECK(queue["recent_failures"] == 2);
  CHECK(queue["last_error_job"] == 2);
  CHECK(contains(queue["last_error"].get<std::string>(), "disk"));
  CHECK(queue["last_error_at"].is_string());
  const auto last = cluster.show(1)["last_run"];
  CHECK(last["exit_code"] == 3);
  CHECK(last["stderr"] == "first\nno \x1b[2Jdisk\n");
  const auto listed = json_lines(cluster.drainq({"list", "--json"}).out).at(0);
  CHECK(listed["last_run"]["error"] == last["error"]);
  CHECK(listed["due_at"].is_string());

  CHECK(contains(cluster.drainq({"status"}).out, "Failing: queue q: 2 of 2 attempts failed"));
  CHECK(contains(cluster.drainq({"show", "1"}).out, "first\n"));
  for (const Args& args : {Args{"status"}, Args{"show", "1"}, Args{"list"}}) {
    CAPTURE(args);
    const auto text = cluster.drainq(args).out;
    CHECK(contains(text, "exit status 3"));
    CHECK_FALSE(contains(text, "\x1b"));
  }
}

TEST_CASE("a prefetched job is told apart from one that has started", "[status]") {
  Cluster cluster;
  cluster.start_producer(with_endless_timeout);
  auto& consumer = cluster.start_shell_consumer("q", "true", {"-j", "2"});
  cluster.submit("q", {}, numbered_lines(1, 100'000));
  // A frozen consumer hands nothing back, so the picture holds still.
  Json queue;
  REQUIRE(eventually([&] {
    consumer.signal(SIGCONT);
    if (cluster.queue("q")["prefetched"] == 0) return false;
    consumer.signal(SIGSTOP);
    REQUIRE(eventually([&] {
      const auto before = queue["succeeded"];
      queue = cluster.queue("q");
      return queue["succeeded"] == before;
    }));
    return queue["prefetched"] != 0;
  }));

  CHECK(queue["running"].get<int>() - queue["prefetched"].get<int>() == 2);
  const auto text = cluster.drainq({"status"}).out;
  CHECK(contains(text, "Prefetched: "));
  CHECK(split_lines(text).at(1).substr(text.find("RUNNING"), 2) == "2 ");
  const auto held = json_lines(cluster.drainq({"list", "--state", "running", "--json"}).out);
  int started = 0;
  for (const auto& job : held) {
    const bool prefetched = job.at("prefetched");
    started += prefetched ? 0 : 1;
    CHECK(job.contains("started_at") != prefetched);
    if (&job != &held.front() && &job != &held.back()) continue;
    CHECK(contains(cluster.drainq({"show", job["id"].dump()}).out,
                   prefetched ? "\nprefetched " : "\nstarted "));
  }
  CHECK(started == 2);
  CHECK(contains(cluster.drainq({"list", "--state", "running"}).out, "running/prefetched"));
}

TEST_CASE("list gives every option, and whole payloads when asked", "[status]") {
  Cluster cluster;
  cluster.start_producer();
  const std::string payload(1000, 'p');
  const auto options = Json::parse(R"({"attempts":3,"backoff":1.5,"max_backoff":60,"job_timeout":5,
      "priority":-2,"at":"2999-01-01T00:00:00.000Z","idempotency_key":"k","group":"g"})");
  auto record = options;
  record["payload"] = payload;
  cluster.submit("q", {"--jsonl", "-"}, record.dump());

  const auto brief = Json::parse(cluster.drainq({"list", "--json"}).out);
  CHECK(brief["options"] == options);
  CHECK(brief["payload_start"] == payload.substr(0, 200));
  CHECK(Json::parse(cluster.drainq({"list", "--json", "--whole-payloads"}).out)["payload"] ==
        payload);
  CHECK(contains(cluster.drainq({"list", "--whole-payloads"}).out, payload));
  CHECK(contains(cluster.drainq({"show", "1"}).out, "max backoff"));
}

TEST_CASE("status gives the last words of a handler that cannot start", "[status]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer(
      {"q", "--persistent", "--", "sh", "-c", "echo ImportError: yaml >&2; false"});
  REQUIRE(eventually([&] {
    const auto consumers = cluster.status().at("consumers");
    return !consumers.empty() && contains(consumers[0].at("trouble").dump(), "ImportError: yaml");
  }));
  const auto text = cluster.drainq({"status"}).out;
  CHECK(contains(text, "unready"));
  CHECK(contains(text, "ImportError: yaml"));
}

TEST_CASE("status counts the jobs that have met two crashes", "[status]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.submit("q", {"a"});
  for (const std::size_t crash : {1U, 2U}) {
    CHECK(cluster.queue("q")["suspects"] == 0);
    auto& consumer = cluster.start_shell_consumer("q", gate.pass());
    gate.wait_for_arrivals(crash);
    consumer.stop(SIGKILL);
    REQUIRE(eventually([&] { return cluster.queue("q")["waiting"] == 1; }));
  }
  CHECK(cluster.queue("q")["suspects"] == 1);
  CHECK(contains(cluster.drainq({"status"}).out, "Suspects: queue q has 1 waiting job "));
}

}  // namespace
}  // namespace drainq::test
