#include <sys/resource.h>

#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/support/relay.h"

namespace drainq::test {
namespace {

// A producer, and a consumer on queue q that returns each payload.
struct EchoCluster : Cluster {
  EchoCluster() {
    start_producer();
    start_consumer({"q", "--echo", "-j", "1"});
  }

  std::string payloads(const std::string& batch) {
    return drainq({"results", batch, "--wait", "--payloads"}).out;
  }
};

TEST_CASE("every form of input reaches the handler byte for byte", "[submit]") {
  EchoCluster cluster;
  const auto echoed = [&](const Args& args, const std::string& input = {}) {
    const auto finished = cluster.drainq(join({"submit", "q", "--wait"}, args), {.input = input});
    CHECK(finished.exit == 0);
    return finished.out;
  };
  const std::string binary{"\xEF\xBB\xBF\0\r\n\xFF", 7};
  CHECK(echoed({"--payloads", "[a,b]", "{}", "++", "", "status", "--", "--json"}) ==
        "[a,b]\n{}\n++\n\nstatus\n--json\n");
  CHECK(echoed({"--payloads"}, "\xEF\xBB\xBF a\r\n\r\nb\xFF") == " a\nb\xFF\n");
  CHECK(echoed({"--null"}, {"a\n\0b\0", 5}) == "a\nb");
  CHECK(echoed({"--lines", cluster.dir.write("lines", "a\nb\n")}) == "ab");
  CHECK(echoed({"--payload-file", "-"}, binary) == binary);
  CHECK(echoed({"--jsonl", "-"}, "{\"payload\":1.10}\n{\"payload_base64\":\"/w==\"}") ==
        "1.10\xFF");
  CHECK(echoed({}).empty());
  CHECK(Json::parse(echoed({"--json", "\xFF"}))["output_base64"] == "/w==");
}

TEST_CASE("bad usage and bad files are refused with their cause and store nothing", "[submit]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.dir.write("utf16", {"\xFF\xFE"
                              "a\0\n\0",
                              6});
  cluster.dir.write("late", numbered_lines(1, 100'000) + '\0');
  const std::vector<std::pair<Args, std::string>> cases = {
      {{"submit"}, "QUEUE"},
      {{"submit", "a/b", "x"}, "a/b"},
      {{"submit", "q", "x", "--wiat"}, "--wiat"},
      {{"submit", "q", "x", "--lines", "late"}, "only one of"},
      {{"submit", "q", "--lines", "missing"}, "missing: No such file"},
      {{"submit", "q", "--lines", "."}, "Is a directory"},
      {{"submit", "q", "--lines", "utf16"}, "UTF-16"},
      {{"submit", "q", "--lines", "late"}, "late: line 100001"},
      {{"submit", "q", "--jsonl", "late", "--null"}, "--null"},
      {{"submit", "q", "x", "--resume"}, "--batch"},
      {{"submit", "q", "x", "--batch", ""}, "--batch"},
      {{"submit", "q", "x", "--job-timeout", "soon"}, "--job-timeout: "},
      {{"submit", "q", "x", "y", "--idempotency-key", "k"}, "one payload"},
      {{"results", "unknown"}, "unknown"},
      {{"status", "--batch", "unknown"}, "unknown"},
      {{"show", "99"}, "99"},
      {{"retry"}, "--job"},
      {{"cancel", "--queue", "q"}, "--yes"},
      {{"list", "--state", "done"}, "succeeded"},
      {{"limit", "q", "--rate", "0/s"}, "--rate"}};
  for (const auto& [args, cause] : cases) {
    const auto finished = cluster.drainq(args);
    CAPTURE(args, finished.err);
    CHECK(finished.exit == 2);
    CHECK(contains(finished.err, cause));
    CHECK(finished.out.empty());
  }
  CHECK(cluster.status()["queues"].empty());
}

TEST_CASE("input at each limit is taken and input past it refused under a memory cap", "[submit]") {
  EchoCluster cluster;
  ProcessOptions capped;
  if (!sanitized) capped.limits = {{RLIMIT_DATA, 400 * limits::mib}};
  const auto submit = [&](const Args& args, std::string input = {}) {
    capped.input = std::move(input);
    return cluster.drainq(join({"submit"}, args), capped);
  };
  const auto nested = [](std::size_t levels) {
    return "{\"payload\":" + std::string(levels - 1, '[') + std::string(levels - 1, ']') + "}";
  };
  for (const std::size_t past : {0, 1}) {
    CAPTURE(past);
    const int expected = past == 0 ? 0 : 2;
    const std::string payload(limits::payload_bytes + past, 'x');
    const std::string name(limits::name_bytes + past, 'n');
    const std::string key(limits::key_bytes + past, 'k');
    const auto largest = submit({"q", "--payload-file", "-", "--wait"}, payload);
    CHECK(largest.exit == expected);
    CHECK(largest.out.size() == (past == 0 ? payload.size() : 0));
    CHECK(submit({"idle", "--jsonl", "-"}, "{\"payload\":\"" + payload + "\"}").exit == expected);
    CHECK(submit({"q", "--jsonl", "-"}, nested(limits::json_depth + past)).exit == expected);
    CHECK(submit({name, "x"}).exit == expected);
    CHECK(submit({"q", "x", "--batch", name}).exit == expected);
    CHECK(submit({"q", "x", "--group", key}).exit == expected);
    CHECK(submit({"q", "x", "--idempotency-key", key}).exit == expected);
  }
  CHECK(submit({"q", "--jsonl", "-"}, nested(1'000'000)).exit == 2);
  CHECK(submit({"q", "--payload-file", "/dev/zero"}).exit == 2);
}

TEST_CASE("an oversized line in a pipe is named and what came before it is kept", "[submit]") {
  EchoCluster cluster;
  cluster.dir.write("input", "1\n2\n" + std::string(limits::payload_bytes + 1, 'x') + "\n4\n");
  const auto finished =
      cluster.start({"sh", "-c", "cat input | drainq submit q --batch b"}).finish();
  CHECK(finished.exit == 2);
  CHECK(contains(finished.err, "line 3"));
  CHECK(contains(finished.err, "2 jobs were accepted"));
  CHECK(cluster.payloads("b") == "1\n2\n");

  cluster.submit("q", {"--batch", "b", "--resume"}, numbered_lines(1, 4));
  CHECK(cluster.payloads("b") == numbered_lines(1, 4));
}

TEST_CASE("an interrupted submit resumes with the same input and with no other", "[submit]") {
  EchoCluster cluster;
  const Args submit{"submit", "q", "--batch", "b", "--wait"};
  auto& first = cluster.start(join({"drainq"}, submit), {.input_pipe = true});
  first.write("1\n2\n");
  first.wait_for_out("12");
  CHECK(first.stop(SIGINT) == 130);
  CHECK(contains(first.err(), "--batch b --resume"));

  const auto resume = join(submit, {"--resume"});
  CHECK(cluster.drainq(submit, {.input = "1\n2\n3\n"}).exit == 2);
  CHECK(cluster.drainq(resume, {.input = "2\n1\n3\n"}).exit == 2);
  CHECK(cluster.drainq(resume, {.input = "1\n"}).exit == 2);
  CHECK(cluster
            .drainq(join(resume, {"--jsonl", "-"}),
                    {.input = "{\"payload\":1}\n{\"payload\":2,\"priority\":1}"})
            .exit == 2);
  for (int again = 0; again < 2; ++again) {
    CHECK(cluster.drainq(resume, {.input = "1\n2\n3\n"}).out == "123");
  }
  CHECK(cluster.queue("q")["succeeded"] == 3);
}

TEST_CASE("a submit crosses lost replies and a killed producer and stores nothing twice",
          "[submit]") {
  EchoCluster cluster;
  Relay relay{cluster.ports.address()};
  auto& submit = cluster.start(
      {"drainq", "submit", "q", "--wait", "--payloads", "--connect", relay.address().text()},
      {.input_pipe = true});
  for (int round = 0; round < 4; ++round) {
    const auto before = relay.bytes(Channel::clients);
    submit.write(numbered_lines((round * 5000) + 1, (round + 1) * 5000));
    REQUIRE(eventually([&] { return relay.bytes(Channel::clients) > before + 10'000; }));
    if (round == 1) {
      cluster.restart_producer(SIGKILL);
    } else {
      relay.reset();
    }
  }
  const auto finished = submit.finish();
  CHECK(finished.exit == 0);
  CHECK((finished.out == numbered_lines(1, 20'000)));
  CHECK(cluster.queue("q")["succeeded"] == 20'000);
}

TEST_CASE("a client passes over refusing and silent addresses", "[submit]") {
  EchoCluster cluster;
  const Ports nobody;
  Relay silent{cluster.ports.address()};
  silent.stall();
  const auto dead = nobody.address().text();
  const auto all = dead + "," + silent.address().text() + "," + cluster.ports.address().text();
  CHECK(cluster.drainq({"submit", "q", "x", "--wait", "--connect", all}).out == "x");

  const auto failed = cluster.drainq(
      {"submit", "q", "x", "--batch", "b", "--connect", dead, "--connect-timeout", "100ms"});
  CHECK(failed.exit == 3);
  CHECK(contains(failed.err, dead));
  CHECK(contains(failed.err, "--batch b --resume"));
}

TEST_CASE("a reader that stops reading misses nothing and costs no memory", "[submit]") {
  EchoCluster cluster;
  std::string input;
  for (int i = 0; i < 100'000; ++i) input += std::string(400, 'x') + std::to_string(i) + '\n';
  cluster.submit("q", {"--batch", "b"}, input);
  REQUIRE(cluster.drainq({"results", "b", "--wait", "--failed"}).exit == 0);
  cluster.restart_producer();

  auto& stuck =
      cluster.start({"drainq", "results", "b", "--wait", "--payloads"}, {.output_pipe = true});
  stuck.wait_for_out("x0\n");
  // Another reader gets through all of it meanwhile, so there was time to run ahead.
  CHECK(cluster.drainq({"results", "b"}).out.size() == input.size() - 100'000);
  REQUIRE(stuck.running());
  if (!sanitized) {
    CHECK(cluster.producer().peak_memory() < input.size());
    CHECK(stuck.peak_memory() < input.size());
  }
  CHECK((stuck.finish().out == input));
}

TEST_CASE("a closed or full or stuck stdout ends a client with a fitting code", "[submit]") {
  EchoCluster cluster;
  cluster.submit("q", {"--batch", "b", "--payload-file", "-"}, std::string(limits::mib, 'x'));
  const auto shell = [&](const std::string& line) {
    return cluster.start({"sh", "-c", line}).finish();
  };
  const auto full = shell("drainq results b --wait > /dev/full");
  CHECK(full.exit == 2);
  CHECK(contains(full.err, "No space left"));
  CHECK(shell("drainq results b >&-").exit == 2);
  CHECK(shell("(drainq results b; echo $? >&2) | true").err == "141\n");

  auto& stuck = cluster.start({"sh", "-c",
                               "mkfifo pipe; exec 3<>pipe; (head -c 1 <&3) & "
                               "exec drainq results b >pipe"});
  stuck.wait_for_out("x");
  CHECK(stuck.stop(SIGTERM) == 143);
}

TEST_CASE("results come in order or as they finish, and failures can be picked out", "[submit]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer(
      "q", "case $1 in slow) " + gate.pass() + " true;; bad*) echo no >&2; exit 3;; esac; echo $1",
      {"-j", "2"});
  cluster.submit(
      "q", {"slow", "bad\x1b", "quick", "--batch", "b", "--attempts", "2", "--backoff", "1ms"});
  auto& ordered = cluster.start({"drainq", "results", "b", "--wait"});
  auto& unordered = cluster.start({"drainq", "results", "b", "--wait", "--unordered"});
  unordered.wait_for_out("quick\n");
  CHECK(cluster.drainq({"results", "b"}).out == "quick\n");
  gate.open();
  CHECK(unordered.finish().out == "quick\nslow\n");

  const auto finished = ordered.finish();
  CHECK(finished.exit == 1);
  CHECK(finished.out == "slow\nquick\n");
  CHECK(contains(finished.err, "failed after 2 attempts: exit status 3: no"));
  CHECK_FALSE(contains(finished.err, "\x1b"));
  CHECK(cluster.drainq({"results", "b", "--failed", "--payloads"}).out == "bad\x1b\n");
  CHECK(cluster.drainq({"results", "b", "--failed", "--payloads", "--null"}).out ==
        std::string{"bad\x1b\0", 5});

  const auto job = cluster.show(cluster.results("b").at(1)["id"]);
  CHECK(job["exit_code"] == 3);
  CHECK(job["runs"].at(0)["error"] == "exit status 3: no");
  for (const auto& args : {Args{"show", job["id"].dump()}, Args{"list", "--state", "failed"}}) {
    const auto table = cluster.drainq(args).out;
    CHECK(contains(table, "exit status 3: no"));
    CHECK_FALSE(contains(table, "\x1b"));
  }
}

TEST_CASE("a retry from before the command is told only while it lies ahead", "[submit]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", "test -e fixed");
  const Args submit{"submit", "q",          "bad\x1b", "--batch",   "b",  "--resume",
                    "--wait", "--attempts", "12",      "--backoff", "0ms"};
  const auto first = cluster.drainq(submit);
  CHECK(contains(first.err, "will retry in 0ms, after attempt 1 of 12"));
  CHECK(contains(first.err, "and 1 more retries"));
  CHECK_FALSE(contains(first.err, "\x1b"));

  cluster.submit("q", {"later", "--batch", "ahead", "--backoff", "1h"});
  cluster.start({"drainq", "results", "ahead", "--wait"}).wait_for_log("(later) will retry in");
  cluster.start({"drainq", "results", "ahead", "--wait"}).wait_for_log("(later) will retry in");

  // The job waits again, but not for any of those retries.
  cluster.drainq({"pause", "q"});
  CHECK(cluster.drainq({"retry", "--batch", "b"}).out == "retried 1 job\n");
  auto& waiting = cluster.start({"drainq", "results", "b", "--wait"});
  waiting.wait_for_log("queue q is paused");
  cluster.dir.write("fixed", "");
  cluster.drainq({"resume", "q"});
  for (const auto& again :
       {waiting.finish(), cluster.drainq({"results", "b", "--wait"}), cluster.drainq(submit)}) {
    CHECK(again.exit == 0);
    CHECK_FALSE(contains(again.err, "retr"));
  }
}

TEST_CASE("a queue with no consumer says so and runs once it has one", "[submit]") {
  Cluster cluster;
  cluster.start_producer();
  auto& submit = cluster.start({"drainq", "submit", "q", "x", "--wait"});
  submit.wait_for_log("no consumer serves queue q");
  CHECK(cluster.queue("q")["blocked_by"] == "no_consumer");
  CHECK(contains(cluster.drainq({"status"}).out, "no consumer serves queue q"));
  cluster.start_consumer({"q", "--echo"});
  CHECK(submit.wait() == 0);
  CHECK(submit.out() == "x");
}

TEST_CASE("a terminal gets a progress bar that is erased before each output", "[submit]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer("q", "[ $1 = 1 ] && exit 1; " + gate.pass() + "echo out$1");
  auto& submit = cluster.start({"drainq", "submit", "q", "1", "2", "--attempts", "1", "--wait"},
                               {.env = {{"TERM", "xterm"}}, .terminal = true});
  submit.wait_for_out("1/2 done, 1 failed");
  gate.open();
  CHECK(submit.wait() == 1);
  CHECK(contains(submit.out(), "\r\x1b[Kout2"));
}

TEST_CASE("a wait that has passed a failed job fails, though the job is retried meanwhile",
          "[submit]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer(
      "q", "if [ $1 = a ]; then test -e mended || exit; else " + gate.pass() + " fi; echo $1",
      {"-j", "2"});
  cluster.submit("q", {"a", "b", "--batch", "b", "--attempts", "1"});
  auto& ordered = cluster.start({"drainq", "results", "b", "--wait"});
  auto& unordered = cluster.start({"drainq", "results", "b", "--wait", "--unordered"});
  ordered.wait_for_log("failed");
  unordered.wait_for_log("failed");
  cluster.dir.write("mended", "");
  CHECK(cluster.drainq({"retry", "--batch", "b"}).exit == 0);
  unordered.wait_for_out("a\n");
  gate.open();
  CHECK(unordered.wait() == 0);
  CHECK(ordered.wait() == 1);
  CHECK(ordered.out() == "b\n");
  CHECK(contains(ordered.err(), "`drainq results b` has them"));
}

}  // namespace
}  // namespace drainq::test
