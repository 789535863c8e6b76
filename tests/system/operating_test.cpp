#include <drainq/client.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

const std::string fails_in_three_ways = R"sh([ -e fixed ] && exit
echo "working on $1" >&2
case $(($1 % 6)) in
  0|1|2) echo "no user $1$$" >&2;;
  3|4) echo "cannot read /in/$1/photo.jpg" >&2;;
  *) echo "the disk is full" >&2;;
esac; exit 1)sh";

std::vector<Json> printed(Cluster& cluster, const Args& args) {
  const Finished done = cluster.drainq(join(args, {"--json"}));
  INFO(done.err);
  REQUIRE(done.exit == 0);
  return json_lines(done.out);
}

Json consumer_named(Cluster& cluster, const std::string& name) {
  const Json status = cluster.status();
  for (const Json& consumer : status.at("consumers")) {
    if (consumer.at("name") == name) return consumer;
  }
  return {};
}

}  // namespace

TEST_CASE("three steps lead from failed jobs to the retry of one cause", "[operating]") {
  Cluster cluster;
  cluster.start_producer();
  CHECK(printed(cluster, {"failures"}).empty());
  cluster.start_shell_consumer("q", fails_in_three_ways, {"--name", "c", "--release", "v1"});
  const auto batch = cluster.submit("q", {"--attempts", "1"}, numbered_lines(1, 24));
  cluster.wait_for_results(batch);

  const auto groups = printed(cluster, {"failures", "--queue", "q", "--since", "1h"});
  REQUIRE(groups.size() == 3);
  CHECK(groups[0]["count"] == 12);
  CHECK(groups[1]["count"] == 8);
  CHECK(groups[2]["error"] == "exit status 1: the disk is full");
  const std::string cause = groups[1]["cause"];
  const std::string example = groups[1]["example"].dump();
  CHECK(contains(cluster.drainq({"failures"}).out, cause));
  CHECK(cluster.drainq({"logs", example}).out ==
        "working on " + example + "\ncannot read /in/" + example + "/photo.jpg\n");

  CHECK(
      printed(cluster, {"list", "--error", "disk", "--consumer", "c", "--release", "v1"}).size() ==
      4);
  CHECK(printed(cluster, {"list", "--error", "disk", "--release", "v2"}).empty());
  const auto newest =
      printed(cluster, {"list", "--payload", "1", "--newest-first", "--limit", "2"});
  REQUIRE(newest.size() == 2);
  CHECK(newest[0]["id"] == 21);
  CHECK(newest[1]["id"] == 19);

  cluster.dir.write("fixed", "");
  CHECK(cluster.drainq({"retry", "--cause", cause}).out == "retried 8 jobs\n");
  cluster.wait_for_results(batch);
  CHECK(cluster.queue("q")["succeeded"] == 8);
  CHECK(printed(cluster, {"failures"}).size() == 2);
}

TEST_CASE("a filter or an order that is empty, misspelt or unconfirmed changes nothing",
          "[operating]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("q", {"x", "--batch", "b"});
  for (const Args& args : std::vector<Args>{{"cancel", "--batch", "b", "--payload", ""},
                                            {"cancel", "--payload", "x"},
                                            {"retry", "--cause", "12"},
                                            {"retry", "--state", "failed"},
                                            {"delete", "--queue", "q"},
                                            {"delete", "--yes"},
                                            {"delete", "--queue", "other", "--yes"},
                                            {"delete", "--batch", "other", "--yes"},
                                            {"drain"},
                                            {"logs", "2"}}) {
    INFO(Json(args).dump());
    CHECK(cluster.drainq(args).exit == 2);
  }
  CHECK(cluster.show(1)["state"] == "waiting");
}

TEST_CASE("the jobs that failed under the first release are grouped too", "[operating]") {
  Cluster cluster;
  std::filesystem::create_directory(cluster.dir / "data");
  cluster.dir.write("data/drainq.db", read_file(source_dir() / "tests/fixtures/format-1.db"));
  cluster.start_producer({"--keep", "36500d"});
  for (int start = 0; start < 2; ++start) {
    const auto groups = printed(cluster, {"failures"});
    REQUIRE(groups.size() == 1);
    CHECK(groups[0]["count"] == 1);
    CHECK(groups[0]["example"] == 3);
    CHECK(groups[0]["last_seen"] == cluster.show(3)["finished_at"]);
    CHECK(cluster.show(3)["state"] == "failed");
    CHECK(cluster.drainq({"logs", "3"}).out == "broken\nbroken\nbroken\n");
    cluster.restart_producer(SIGKILL);
  }
}

TEST_CASE("logs shows a running job's stderr, and follows it through restarts and attempts",
          "[operating][logs]") {
  Cluster cluster;
  Gate first;
  Gate second;
  cluster.start_producer();
  cluster.submit("q", {"x", "--backoff", "1ms"});
  CHECK(cluster.drainq({"logs", "1"}).out.empty());
  Process& follower = cluster.start({"drainq", "logs", "1", "--follow"});

  const std::string work = "say one; " + first.pass() + "say two; " + second.pass() + "say three; ";
  const std::string kind = GENERATE("command", "persistent", "shared");
  if (kind == "command") {
    cluster.start_shell_consumer(
        "q", "say() { echo $1 >&2; }; " + work + "[ -e ran ] || { : >ran; exit 1; }");
  } else {
    const std::string say = kind == "shared" ? R"(say() { echo "{\"id\":1,\"log\":\"$1\"}"; }; )"
                                             : "say() { echo $1 >&2; }; ";
    const std::string script = say + R"(echo '{"ready":true}'; while read -r job; do )" + work +
                               "how=error; [ -e ran ] && how=output; : >ran; " +
                               R"(echo "{\"id\":1,\"$how\":\"x\"}"; done)";
    cluster.start_consumer(join(kind == "shared" ? Args{"--per-process", "2"} : Args{},
                                {"q", "-j", "2", "--persistent", "--", "sh", "-c", script}));
  }
  follower.wait_for_out("one\n");
  CHECK(cluster.drainq({"logs", "1"}).out == "one\n");
  cluster.restart_producer(SIGKILL);
  first.open();
  follower.wait_for_out("two\n");
  CHECK(follower.running());
  second.open();

  const Finished followed = follower.finish();
  CHECK(followed.exit == 0);
  CHECK(followed.out == "one\ntwo\nthree\none\ntwo\nthree\n");
  CHECK(contains(followed.err, "attempt 2"));
  CHECK(cluster.drainq({"logs", "1"}).out == followed.out);
}

TEST_CASE("a log that outgrows what is kept says so, and repeats nothing", "[operating][logs]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer("q", "seq 100000 >&2; " + gate.pass() + "seq 100001 100010 >&2");
  cluster.submit("q", {"x"});
  gate.wait_for_arrivals(1);
  Process& follower = cluster.start({"drainq", "logs", "1", "--follow", "--json"});
  follower.wait_for_out(R"(100000\n)");
  gate.open();

  const std::string whole = numbered_lines(1, 100'010);
  std::size_t offset = 0;
  const auto pieces = json_lines(follower.finish().out);
  for (const Json& piece : pieces) {
    const std::string text = piece["text"];
    offset += piece["skipped"].get<std::size_t>();
    REQUIRE((whole.substr(offset, text.size()) == text));
    offset += text.size();
  }
  CHECK(offset == whole.size());
  CHECK(pieces.at(0)["skipped"] > 0);
  CHECK(contains(cluster.drainq({"logs", "1"}).err, "no longer kept"));
}

TEST_CASE("logs does not wait for a consumer that is frozen", "[operating][logs]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer(with_endless_timeout);
  Process& consumer = cluster.start_shell_consumer("q", gate.pass());
  cluster.submit("q", {"x"});
  gate.wait_for_arrivals(1);
  consumer.signal(SIGSTOP);
  const Finished done = cluster.drainq({"logs", "1"});
  consumer.signal(SIGCONT);
  CHECK(done.exit == 0);
  CHECK(contains(done.err, "did not answer"));
}

TEST_CASE("status says where each consumer is, what it runs and how it fares", "[operating]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", "[ $1 != 2 ]", {"--name", "c", "--release", "v1"});
  cluster.wait_for_results(cluster.submit("q", {"--attempts", "1", "1", "2", "3"}));

  const Json consumer = consumer_named(cluster, "c");
  CHECK(consumer["address"] == "127.0.0.1");
  CHECK(cluster.drainq({"--version"}).out ==
        "drainq " + consumer["version"].get<std::string>() + "\n");
  CHECK(consumer["release"] == "v1");
  CHECK(consumer["recent_attempts"] == 3);
  CHECK(consumer["recent_failures"] == 1);
  CHECK(contains(cluster.drainq({"status"}).out, "127.0.0.1"));

  // It is the process's, not the connection's.
  REQUIRE(eventually([&] { return consumer_named(cluster, "c")["uptime_seconds"] > 1; }));
  cluster.restart_producer();
  cluster.wait_for_consumers(1);
  CHECK(consumer_named(cluster, "c")["uptime_seconds"] > 1);
}

TEST_CASE("a drained consumer finishes its job and gets no more, until --undo or its restart",
          "[operating][drain]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  const auto start_old = [&]() -> Process& {
    return cluster.start_shell_consumer("q", gate.pass() + "echo old",
                                        {"-j", "1", "--name", "old", "--release", "v1"});
  };
  Process& old = start_old();
  const auto first = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);
  CHECK(cluster.drainq({"drain", "--consumer", "other"}).exit == 2);
  CHECK(cluster.drainq({"drain", "--release", "v1", "--wait", "--timeout", "50ms"}).exit == 4);
  Process& waiter = cluster.start({"drainq", "drain", "--consumer", "old", "--wait"});
  waiter.wait_for_log("waiting for 1 job");
  const auto second = cluster.submit("q", {"2"});

  cluster.restart_producer(SIGKILL);
  wait_until_listed(cluster, "old", true);
  CHECK(waiter.running());
  gate.open();
  CHECK(waiter.finish().out == "old (v1) is drained\n");
  CHECK(cluster.results(first).at(0)["attempts"] == 1);
  CHECK(cluster.queue("q")["blocked_by"] == "no_consumer");
  CHECK(cluster.queue("q")["waiting"] == 1);
  CHECK(old.running());

  if (GENERATE(false, true)) {
    CHECK(cluster.drainq({"drain", "--consumer", "old", "--undo"}).exit == 0);
  } else {
    CHECK(old.stop() == 0);
    start_old();
  }
  CHECK(cluster.wait_for_results(second).at(0)["output"] == "old\n");
  CHECK(consumer_named(cluster, "old")["drained"] == false);
}

TEST_CASE("delete stops a queue's running jobs and removes it, unless a schedule feeds it",
          "[operating][delete]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  Process& consumer = cluster.start_shell_consumer("q", gate.pass());
  cluster.submit("q", {"--batch", "b"}, numbered_lines(1, 3000));
  cluster.submit("kept", {"x"});
  gate.wait_for_arrivals(1);
  cluster.drainq({"limit", "q", "--concurrency", "1"});

  REQUIRE(cluster.drainq({"schedule", "set", "s", "--queue", "q", "--every", "1d", "x"}).exit == 0);
  const Finished refused = cluster.drainq({"delete", "--queue", "q", "--yes"});
  CHECK(refused.exit == 2);
  CHECK(contains(refused.err, "drainq schedule remove s"));
  cluster.drainq({"schedule", "remove", "s"});

  CHECK(printed(cluster, {"delete", "--queue", "q", "--dry-run"}).at(0)["jobs"] == 3000);
  const Json deleted = printed(cluster, {"delete", "--queue", "q", "--yes"}).at(0);
  CHECK(deleted["running"] == 1);
  CHECK(deleted["complete"] == true);
  CHECK(gate.arrivals() == 1);
  CHECK(consumer.stop() == 0);
  CHECK(cluster.queue("q").is_null());
  CHECK(cluster.drainq({"results", "b"}).exit == 2);
  CHECK(printed(cluster, {"list"}).size() == 1);
}

TEST_CASE("a submit whose open batch is deleted fails, and does not make it anew",
          "[operating][delete]") {
  Cluster cluster;
  cluster.start_producer();
  Process& submit = cluster.start({"drainq", "submit", "q", "--batch", "b", "--lines", "-"},
                                  {.input_pipe = true});
  submit.write("1\n");
  submit.wait_for_log("no consumer serves");  // So it has had the producer's answer.
  printed(cluster, {"delete", "--batch", "b", "--yes"});
  submit.write("2\n");
  const Finished done = submit.finish();
  CHECK(done.exit == 3);
  CHECK(contains(done.err, "was the batch deleted"));
  CHECK(printed(cluster, {"list"}).empty());
}

TEST_CASE("the client library searches, retries, reads logs, drains and deletes",
          "[operating][library]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", fails_in_three_ways, {"--name", "c"});
  client::Client client{{.connect = cluster.ports.address().text()}};
  const auto payloads = split_lines(numbered_lines(1, 6));
  client.submit_batch("q", payloads, {.attempts = 1}, {.name = "b"});
  cluster.wait_for_results("b");

  const auto groups = client.failures("q");
  REQUIRE(groups.size() == 3);
  std::string log;
  client.logs(groups[2].example, [&](std::string_view text) { log += text; }, true);
  CHECK(log == "working on 5\nthe disk is full\n");
  std::vector<std::uint64_t> ids;
  client.list({.cause = groups[1].cause}, [&](const client::Job& job) { ids.push_back(job.id); });
  CHECK(ids == std::vector<std::uint64_t>{3, 4});

  CHECK(client.drain({.name = "c"}, true) == 1);
  CHECK_THROWS_AS(client.retry({}), UsageError);
  CHECK(client.retry({.cause = groups[0].cause}) == 3);
  CHECK(client.cancel_all({.queue = "q", .payload = "6"}) == 1);
  CHECK(client.job(1).state == client::State::waiting);
  CHECK(client.undrain({.name = "c"}) == 1);
  client.delete_batch("b");
  CHECK(client.failures().empty());
  client.submit("typo", "x");
  client.delete_queue("typo");
  CHECK(cluster.queue("typo").is_null());
}

}  // namespace drainq::test
