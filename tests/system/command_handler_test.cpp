#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "common/text/text.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

// Runs each payload as a shell script, for one attempt.
std::vector<Json> run_as_scripts(Cluster& cluster, const Args& scripts) {
  return cluster.wait_for_results(cluster.submit("q", join({"--attempts", "1"}, scripts)));
}

bool error_has(const Json& job, const std::string& part) {
  return contains(job.value("error", ""), part);
}

std::string zero_bytes(std::size_t count) {
  return "head -c " + std::to_string(count) + " /dev/zero | tr '\\0' x";
}

TEST_CASE("a command gets its job's facts and payload, default signals and no key", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer(
      "argument",
      R"(echo "$1|$(cat)|$DRAINQ_QUEUE|$DRAINQ_JOB_ID|$DRAINQ_ATTEMPT|${DRAINQ_CREDENTIALS-no key}")",
      {}, {.env = {{"DRAINQ_CREDENTIALS", ""}, {"DRAINQ_JOB_ID", "999"}}});
  cluster.start_consumer(
      {"stdin", "--", "grep", "-hE", "^Sig(Blk|Ign)|pay", "/proc/self/status", "-"});

  const Json job = cluster.wait_for_results(cluster.submit("argument", {"a $b; 'c'"})).at(0);
  CHECK(job["output"] == "a $b; 'c'||argument|" + job["id"].dump() + "|1|no key\n");
  const std::string output =
      cluster.wait_for_results(cluster.submit("stdin", {"payload"})).at(0)["output"];
  const auto lines = split_lines(output);
  REQUIRE(lines.size() == 3);
  CHECK(lines[0] == "SigBlk:\t0000000000000000");
  CHECK(lines[1].ends_with("0000000"));  // The C library keeps two higher signals to itself.
  CHECK(lines[2] == "payload");
}

TEST_CASE("how a command ends decides its job", "[handlers]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer("q", R"(eval "$1")");
  const auto jobs = cluster.wait_for_results(cluster.submit(
      "q", {"--attempts", "2", "--backoff", "1ms", "echo first >&2; echo last >&2; exit 3",
            "exit 65", "kill -9 $$", R"([ "$DRAINQ_ATTEMPT" = 2 ])",
            "(" + gate.pass() + ") & echo early", R"(printf '\377\0a'; printf '\376' >&2)"}));
  REQUIRE(jobs.size() == 6);
  CHECK(jobs[0]["error"] == "exit status 3: last");
  CHECK(jobs[0]["stderr"] == "first\nlast\n");
  CHECK(jobs[0]["attempts"] == 2);
  CHECK(jobs[1]["exit_code"] == 65);
  CHECK(jobs[1]["attempts"] == 1);
  CHECK(error_has(jobs[2], "SIGKILL"));
  CHECK(jobs[3]["state"] == "succeeded");
  CHECK(jobs[4]["output"] == "early\n");  // Its child still holds the pipes.
  CHECK(from_base64(jobs[5].value("output_base64", "")) == std::string{"\377\0a", 3});
  CHECK(from_base64(jobs[5].value("stderr_base64", "")) == "\376");
  gate.open();
}

TEST_CASE("a payload that cannot be an argument fails for good and says why", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"q", "--", "echo", "{}"});
  for (const auto& [payload, cause] : {std::pair{std::string{"a\0b", 3}, "NUL"},
                                       std::pair{std::string(3 * limits::mib, 'x'), "too long"}}) {
    const auto batch = cluster.submit("q", {"--payload-file", cluster.dir.write("p", payload)});
    const Json job = cluster.wait_for_results(batch).at(0);
    CHECK(job["attempts"] == 1);
    CHECK(error_has(job, cause));
  }
}

TEST_CASE("a handler that cannot work is refused at start", "[handlers]") {
  Cluster cluster;
  cluster.dir.write("plain", "echo");
  cluster.dir.write("crlf", "#!/bin/sh\r\necho\r\n");
  cluster.dir.write("absent", "#! /no/such/python -u\n");
  cluster.dir.write("unfound", "#!/usr/bin/env no-such-python\n");
  const std::vector<std::pair<Args, std::string>> mistakes{
      {{"q", "--", "no-such-program"}, "'no-such-program': not found"},
      {{"q", "--", "./plain"}, "chmod +x"},
      {{"q", "--", "plain"}, "chmod +x"},
      {{"q", "--channel", "--", "cat"}, "--persistent"},
      {{"q,,r", "--echo"}, "queue"},
      {{"q,q", "--echo"}, "has a handler already"},
      {{"q", "--", "./crlf"}, "Unix line ends"},
      {{"q", "--", "./absent"}, "no program /no/such/python"},
      {{"q", "--", "./unfound"}, "'no-such-python': not found"},
      {{"q", "--", "sh", "-c", "cat {}"}, R"("$1"' sh {})"},
      {{"q", "--", "echo", "{.}"}, "--literal-braces"},
      {{"q", "--", "echo", "{#}"}, "{#} would not be replaced"},
      {{"q", "--", "echo", "{%}"}, "{%} would not be replaced"},
      {{"q", "--", "echo", "{1}"}, "{1} would not be replaced"},
      {{"q", "--", "{}"}, "never a command"},
      {{"q", "--persistent", "--", "cat", "{}"}, "remove the {}"},
      {{"q", "cat"}, "put -- before"},
      {{"q"}, "no handler"},
      {{"a b", "--echo"}, "queue"},
      {{"q", "--echo", "-j", "0"}, "--slots"},
      {{"q", "--echo", "-j", ""}, "--slots"},
      {{"q", "--echo", "--grace", "soon"}, "--grace"},
      {{"--config", "missing.toml"}, "missing.toml"}};
  for (const auto& [args, message] : mistakes) {
    const Finished finished = cluster.start_consumer(args).finish();
    INFO(finished.err);
    CHECK(finished.exit == 2);
    CHECK(contains(finished.err, message));
  }

  const Finished in_path =
      cluster
          .start_consumer(
              {"q", "--", "plain"},
              {.cwd = "/",
               .wrapper = {"sh", "-c", R"(PATH=$0:$PATH exec "$@")", cluster.dir.path()}})
          .finish();
  CHECK(contains(in_path.err, "/plain is not executable"));

  cluster.start_producer();
  cluster.start_consumer({"q", "--literal-braces", "--", "echo", "a{}", "{}"});
  CHECK(cluster.wait_for_results(cluster.submit("q", {"x"})).at(0)["output"] == "a{} x\n");
}

TEST_CASE("output, stderr and checkpoints are whole at their limits and never cut in silence",
          "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", R"(eval "$1")");
  const std::string into_place = R"( > new; mv new "$DRAINQ_CHECKPOINT")";
  const auto jobs = run_as_scripts(
      cluster, {zero_bytes(limits::output_bytes), zero_bytes(limits::output_bytes + 1), "yes",
                zero_bytes(limits::stderr_bytes) + " >&2",
                zero_bytes(limits::stderr_bytes) + " >&2; printf y >&2",
                zero_bytes(limits::checkpoint_bytes + 1) + into_place});
  REQUIRE(jobs.size() == 6);
  CHECK(jobs[0].value("output", "").size() == limits::output_bytes);
  CHECK(error_has(jobs[1], "over the limit of 16 MiB"));
  CHECK(error_has(jobs[2], "over the limit of 16 MiB"));
  CHECK(jobs[3].value("stderr", "").size() == limits::stderr_bytes);
  CHECK_FALSE(jobs[3].value("stderr_cut", false));
  CHECK(jobs[4].value("stderr", "").ends_with("xy"));
  CHECK(jobs[4].value("stderr_cut", false));
  CHECK(error_has(jobs[5], "checkpoint is over the limit"));

  const auto batch =
      cluster.submit("q", {"--attempts", "2", "--backoff", "1ms",
                           R"(wc -c < "$DRAINQ_CHECKPOINT" && exit; )" +
                               zero_bytes(limits::checkpoint_bytes) + into_place + "; exit 1"});
  CHECK(cluster.wait_for_results(batch).at(0)["output"] == "1048576\n");
}

TEST_CASE("a command may flood both streams before it reads its input", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  auto& consumer = cluster.start_consumer(
      {"q", "--", "sh", "-c", zero_bytes(10'000'000) + "; head -c 50000000 /dev/zero >&2; wc -c"});
  const auto payload = cluster.dir.write("payload", std::string(limits::mib, 'p'));
  const Finished finished = cluster.drainq({"submit", "q", "--payload-file", payload, "--wait"});
  CHECK(finished.exit == 0);
  CHECK(finished.out.size() == 10'000'008);
  CHECK(finished.out.substr(10'000'000) == "1048576\n");
  if (!sanitized) CHECK(consumer.peak_memory() < 55 * limits::mib);
}

TEST_CASE("Ctrl-C in a terminal spares the handlers, and a second one stops them", "[handlers]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  auto& consumer = cluster.start_shell_consumer("q", gate.pass() + "echo whole", {"--grace", "inf"},
                                                {.terminal = true});
  const auto batch = cluster.submit("q", {"x"});
  gate.wait_for_arrivals(1);
  consumer.write("\x03");
  consumer.wait_for_log("draining");
  SECTION("once") {
    consumer.signal(SIGTERM);
    gate.open();
    CHECK(consumer.wait() == 0);
    CHECK(cluster.results(batch).at(0)["output"] == "whole\n");
  }
  SECTION("twice") {
    consumer.write("\x03");
    CHECK(consumer.wait() == 4);
    CHECK(cluster.queue("q")["waiting"] == 1);
  }
}

TEST_CASE("a descendant that leaves the group after SIGTERM is killed all the same", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  // It leaves only once its parent has gone, and nothing leads to it any more.
  cluster.dir.write("leave.sh", R"(trap '' TERM; echo $$ > new; mv new pid
while kill -0 $PPID 2> /dev/null; do sleep 0.01; done; exec setsid sleep 600)");
  cluster.start_shell_consumer("q", "sh leave.sh & wait");
  const auto batch = cluster.submit("q", {"x"});
  REQUIRE(eventually([&] { return !cluster.dir.read("pid").empty(); }));

  CHECK(cluster.drainq({"cancel", "--batch", batch}).exit == 0);
  CHECK(eventually([&] { return !is_alive(std::stoi(cluster.dir.read("pid"))); }));
}

TEST_CASE("a job's whole process group ends with it, though it ignores SIGTERM", "[handlers]") {
  Cluster cluster;
  const TempDir scratch;
  cluster.start_producer();
  auto& consumer = cluster.start_shell_consumer(
      "q", R"(sh -c 'trap "" TERM; sleep 600 & echo $$ $! > new; mv new pids; wait' & wait)",
      {"-j", "1"}, {.env = {{"TMPDIR", scratch.path()}}});
  const std::string cause = GENERATE("timeout", "cancel", "killed consumer");
  const auto batch = cluster.submit(
      "q", {"x", "--attempts", "1", "--job-timeout", cause == "timeout" ? "2s" : "1h"});
  REQUIRE(eventually([&] { return !cluster.dir.read("pids").empty(); }));

  if (cause == "killed consumer") {
    // `pkill -f drainq-consumer` would find none of its children.
    CHECK(eventually([&] {
      return run({"pgrep", "-P", std::to_string(consumer.pid()), "-f", "drainq-consumer"}).exit ==
             1;
    }));
    consumer.stop(SIGKILL);
    CHECK(eventually([&] {
      for (const auto& entry : std::filesystem::directory_iterator{scratch.path()}) {
        if (entry.is_directory()) return false;
      }
      return true;
    }));
  } else if (cause == "cancel") {
    CHECK(cluster.drainq({"cancel", "--batch", batch}).exit == 0);
    CHECK(cluster.wait_for_results(batch).at(0)["state"] == "cancelled");
  } else {
    CHECK(error_has(cluster.wait_for_results(batch).at(0), "timed out after 2"));
  }
  const std::string pids = cluster.dir.read("pids");
  for (const int pid : {std::stoi(pids), std::stoi(pids.substr(pids.find(' ')))}) {
    CHECK(eventually([&] { return !is_alive(pid); }));
  }
}

TEST_CASE("as PID 1 a consumer leaves no zombies", "[handlers]") {
  const Args as_init{"unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"};
  if (run(join(as_init, {"true"})).exit != 0) {
    WARN("skipped: this machine does not allow a PID namespace");
    return;
  }
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer(
      "q",
      R"(if [ "$1" = count ]; then echo $PPID $(cat /proc/[0-9]*/stat | grep -c ') Z'); else sleep 0.01 >&- 2>&- & fi)",
      {"-j", "2"}, {.wrapper = as_init});
  const auto input = numbered_lines(1, sanitized ? 200 : 1000);
  CHECK(cluster.drainq({"submit", "q", "--wait"}, {.input = input}).exit == 0);
  CHECK(eventually(
      [&] { return cluster.drainq({"submit", "q", "count", "--wait"}).out == "1 0\n"; }));
}

TEST_CASE("what a command's background process writes just after its exit is kept", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", R"(mkfifo up
    { echo > up; while kill -0 $$ 2>&-; do :; done; echo late ${1}; echo later >&2; } &
    read line < up; echo early)");
  const Json job = cluster.wait_for_results(cluster.submit("q", {"x"})).at(0);
  CHECK(job["output"] == "early\nlate x\n");
  CHECK(job["stderr"] == "later\n");
}

TEST_CASE("a command that asks the consumer's terminal fails and does not hang", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", R"(eval "$1")", {"-j", "1"}, {.terminal = true});
  CHECK(error_has(run_as_scripts(cluster, {"read answer < /dev/tty"}).at(0), "/dev/tty"));
}

TEST_CASE("a scratch folder that was removed is made again, and one that was replaced is not used",
          "[handlers]") {
  Cluster cluster;
  const TempDir scratch;
  cluster.start_producer();
  auto& consumer = cluster.start_shell_consumer("q", R"(top=${DRAINQ_CHECKPOINT%/*/*}; eval "$1")",
                                                {"-j", "1"}, {.env = {{"TMPDIR", scratch.path()}}});
  const std::string save = R"(echo 1 > "$DRAINQ_CHECKPOINT" && stat -c %a "$top")";
  const std::string remove = R"(rmdir "$top/0" "$top")";
  CHECK(run_as_scripts(cluster, {remove}).at(0)["state"] == "succeeded");
  CHECK(run_as_scripts(cluster, {save}).at(0)["output"] == "700\n");
  CHECK(run_as_scripts(cluster, {remove + R"( && mkdir other && ln -s "$PWD/other" "$top")"})
            .at(0)["state"] == "succeeded");
  const auto batch = cluster.submit("q", {"--attempts", "1", save});
  consumer.wait_for_log("no longer this consumer's folder");
  CHECK(cluster.results(batch).empty());
  CHECK(std::filesystem::is_empty(cluster.dir / "other"));
}

TEST_CASE("a consumer gets the open files that its slots need, or names the largest -j",
          "[handlers]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  const ProcessOptions hard{.wrapper = {"prlimit", "--nofile=256"}};
  const Finished refused = cluster.start_shell_consumer("q", "true", {"-j", "60"}, hard).finish();
  CHECK(refused.exit == 2);
  CHECK(contains(refused.err, "at most -j 23"));

  const bool soft = GENERATE(false, true);
  const int slots = soft ? 60 : 23;
  cluster.start_shell_consumer("q", gate.pass() + "true", {"-j", std::to_string(slots)},
                               soft ? ProcessOptions{.limits = {{RLIMIT_NOFILE, 256}}} : hard);
  const auto batch = cluster.submit("q", {"--attempts", "1"}, numbered_lines(1, slots));
  gate.wait_for_arrivals(slots);
  gate.open();
  CHECK(cluster.drainq({"results", batch, "--wait"}).exit == 0);
}

}  // namespace
}  // namespace drainq::test
