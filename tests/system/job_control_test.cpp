#include <csignal>
#include <cstdint>
#include <string>

#include "common/text/time_text.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

Json answer_to(Cluster& cluster, const Args& args, const std::string& input = {}) {
  const auto finished = cluster.drainq(join(args, {"--json"}), {.input = input});
  CAPTURE(args, finished.err);
  REQUIRE(finished.exit == 0);
  return Json::parse(finished.out);
}

std::string listed_payloads(Cluster& cluster, const Args& args) {
  std::string payloads;
  for (const auto& job : json_lines(cluster.drainq(join({"list", "--json"}, args)).out)) {
    payloads += job.at("payload").get<std::string>();
  }
  return payloads;
}

std::int64_t time_in(const Json& job, const char* field) {
  return parse_time(job.at(field).get<std::string>());
}

TEST_CASE("priorities, delays and timeouts survive a restart", "[control]") {
  Cluster cluster;
  cluster.start_producer();
  const auto at = unix_ms_now() + 1000;
  const auto ranked = cluster.submit("q", {"--jsonl", "-", "--priority", "1"},
                                     "{\"payload\":\"d\",\"priority\":-1}\n{\"payload\":\"b\"}\n"
                                     "{\"payload\":\"c\"}\n{\"payload\":\"a\",\"priority\":2}\n");
  const auto never = answer_to(cluster, {"submit", "timed", "0", "--delay", "7d"});
  const auto timed = cluster.submit("timed", {"0", "--at", format_time(at)});
  const auto slow = cluster.submit("timed", {"600", "--job-timeout", "100ms", "--attempts", "1"});
  cluster.restart_producer(SIGKILL);
  cluster.start_shell_consumer("q", "printf $1 >> order");
  cluster.start_consumer({"timed", "--", "sleep", "{}"});

  cluster.wait_for_results(ranked);
  CHECK(cluster.dir.read("order") == "abcd");
  // The producer counts whole milliseconds on a clock of its own.
  CHECK(time_in(cluster.wait_for_results(timed).at(0), "started_at") >= at - 2);
  CHECK(contains(cluster.wait_for_results(slow).at(0)["error"].dump(), "timed out"));
  CHECK(cluster.queue("timed")["blocked_by"] == "delay");
  CHECK(cluster.show(never["id"])["blocked_by"] == "delay");
}

TEST_CASE("an idempotency key gives back the first job, across a restart", "[control]") {
  Cluster cluster;
  cluster.start_producer();
  const auto first = answer_to(cluster, {"submit", "q", "first", "--idempotency-key", "k"});
  cluster.restart_producer(SIGKILL);
  const auto second = answer_to(cluster, {"submit", "q", "second", "--idempotency-key", "k"});
  CHECK(second ==
        Json{{"id", first["id"]}, {"batch", first["batch"]}, {"accepted", 0}, {"duplicates", 1}});
  CHECK(answer_to(cluster, {"submit", "other", "x", "--idempotency-key", "k"})["accepted"] == 1);

  const std::string known = "{\"payload\":1,\"idempotency_key\":\"k\"}\n";
  const std::string fresh = "{\"payload\":2,\"idempotency_key\":\"new\"}\n";
  const auto mixed = answer_to(cluster, {"submit", "q", "--jsonl", "-"}, known + fresh + fresh);
  CHECK(mixed["accepted"] == 1);
  CHECK(mixed["duplicates"] == 2);

  auto& waiter =
      cluster.start({"drainq", "submit", "q", "third", "--idempotency-key", "k", "--wait"});
  waiter.wait_for_log("no consumer");
  cluster.start_consumer({"q", "--echo"});
  CHECK(waiter.wait() == 0);
  CHECK(waiter.out() == "first");
}

TEST_CASE("a batch's failure limit cancels the rest of it and no other batch", "[control]") {
  Cluster cluster;
  cluster.start_producer();
  // A limited queue is not prefetched, which makes the count exact.
  answer_to(cluster, {"limit", "q", "--concurrency", "1"});
  const auto stopped =
      cluster.submit("q", {"--attempts", "1", "--max-failures", "2"}, numbered_lines(1, 20));
  const auto other = cluster.submit("q", {"0"});
  cluster.start_shell_consumer("q", "exit $1");

  const auto finished = cluster.drainq({"results", stopped, "--wait"});
  CHECK(finished.exit == 1);
  CHECK(contains(finished.err, "0 succeeded, 2 failed, 18 cancelled"));
  CHECK(cluster.wait_for_results(other).at(0)["state"] == "succeeded");
}

TEST_CASE("list, cancel and retry act on the jobs that are selected", "[control]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("q", {"a", "b", "--batch", "one", "--attempts", "1"});
  const auto id = answer_to(cluster, {"submit", "q", "c", "--batch", "two"})["id"].dump();
  cluster.submit("idle", {"d"});
  CHECK(listed_payloads(cluster, {}) == "abcd");
  CHECK(listed_payloads(cluster, {"--queue", "q", "--since", "1h"}) == "abc");
  CHECK(listed_payloads(cluster, {"--until", "1h"}).empty());
  CHECK(listed_payloads(cluster, {"--since", "2200-01-01T00:00:00Z"}).empty());

  CHECK(answer_to(cluster, {"cancel", "--queue", "q", "--dry-run"})["matched"] == 3);
  CHECK(cluster.drainq({"cancel", "--job", id}).out == "cancelled 1 job\n");
  cluster.start_shell_consumer("q", "test -e mended && printf $1");
  cluster.wait_for_results("one");
  CHECK(listed_payloads(cluster, {"--state", "cancelled,waiting"}) == "cd");

  cluster.dir.write("mended", "");
  CHECK(answer_to(cluster, {"retry", "--queue", "q", "--dry-run"})["matched"] == 2);
  CHECK(listed_payloads(cluster, {"--state", "failed"}) == "ab");
  CHECK(cluster.drainq({"retry", "--queue", "q"}).out == "retried 2 jobs\n");
  CHECK(cluster.drainq({"results", "one", "--wait"}).out == "ab");
  CHECK(answer_to(cluster, {"retry", "--batch", "two", "--state", "cancelled"})["matched"] == 1);
  CHECK(cluster.drainq({"results", "two", "--wait"}).out == "c");
}

TEST_CASE("list and cancel go through more jobs than one step holds", "[control]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("q", {}, numbered_lines(1, 20'000));
  CHECK(split_lines(cluster.drainq({"list", "--json"}).out).size() == 20'000);
  CHECK(answer_to(cluster, {"cancel", "--queue", "q", "--yes"})["matched"] == 20'000);
  CHECK(cluster.queue("q")["cancelled"] == 20'000);
}

TEST_CASE("cancelling a running job ends its processes and frees its group", "[control]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", "sleep $1 & echo $! >> pids; wait", {"-j", "2"});
  const auto running = answer_to(cluster, {"submit", "q", "600", "--group", "g"});
  const auto next = cluster.submit("q", {"0", "--group", "g"});
  REQUIRE(eventually([&] { return !cluster.dir.lines("pids").empty(); }));
  CHECK(cluster.queue("q")["blocked_by"] == "group");

  answer_to(cluster, {"cancel", "--job", running["id"].dump()});
  CHECK(cluster.wait_for_results(running["batch"]).at(0)["state"] == "cancelled");
  CHECK(eventually([&] { return !is_alive(std::stoi(cluster.dir.lines("pids").at(0))); }));
  CHECK(cluster.wait_for_results(next).at(0)["state"] == "succeeded");
}

TEST_CASE("a pause and limits are stored, explained, and hold jobs until lifted", "[control]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  answer_to(cluster, {"pause", "q"});
  answer_to(cluster, {"limit", "q", "--concurrency", "1"});
  cluster.restart_producer(SIGKILL);
  cluster.start_shell_consumer("q", gate.pass() + "true", {"-j", "4"});
  cluster.wait_for_consumers(1);
  auto& submit = cluster.start({"drainq", "submit", "q", "a", "b", "c", "--wait"});
  submit.wait_for_log("queue q is paused");
  CHECK(cluster.queue("q")["blocked_by"] == "paused");
  CHECK(gate.arrivals() == 0);

  answer_to(cluster, {"resume", "q"});
  submit.wait_for_log("concurrency limit");
  CHECK(cluster.queue("q")["running"] == 1);

  answer_to(cluster, {"limit", "q", "--clear", "--rate", "1/h"});
  submit.wait_for_log("rate limit");
  CHECK(cluster.queue("q")["blocked_by"] == "rate");
  CHECK(cluster.queue("q")["waiting"] == 1);

  CHECK(answer_to(cluster, {"limit", "q", "--clear"})["rate"].is_null());
  gate.wait_for_arrivals(3);
  gate.open();
  CHECK(submit.wait() == 0);
}

TEST_CASE("a rate limit spaces jobs out", "[control]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"q", "--echo"});
  answer_to(cluster, {"limit", "q", "--rate", "10/s"});
  const auto start = unix_ms_now();
  const auto jobs = cluster.wait_for_results(cluster.submit("q", {}, numbered_lines(1, 16)));
  // No more than a twentieth of a second's allowance is saved up.
  for (std::int64_t turn = 1; turn < 16; ++turn) {
    CHECK(time_in(jobs.at(turn), "started_at") - start >= (turn * 100) - 60);
  }
}

TEST_CASE("a restart neither withholds nor renews what a rate limit allows", "[control]") {
  Cluster cluster;
  cluster.start_producer();
  for (const std::string rate : {"5/s", "100/m", "100/h", "0.5/h", "1/h"}) {
    CHECK(cluster.drainq({"limit", "q", "--rate", rate}).out == "queue q: " + rate + "\n");
  }
  cluster.submit("q", {"a", "b"});
  cluster.restart_producer(SIGKILL);
  cluster.start_consumer({"q", "--echo"});
  REQUIRE(eventually([&] { return cluster.queue("q")["succeeded"] == 1; }));
  cluster.restart_producer(SIGKILL);
  REQUIRE(eventually([&] { return cluster.queue("q")["blocked_by"] == "rate"; }));
  CHECK(cluster.queue("q")["waiting"] == 1);
}

}  // namespace
}  // namespace drainq::test
