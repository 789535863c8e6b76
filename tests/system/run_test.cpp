#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

// No producer is started; `tmp` shows what a run leaves behind.
struct RunCluster : Cluster {
  RunCluster() { env["TMPDIR"] = tmp.path(); }

  TempDir tmp;
};

Args run_script(const Args& options, const std::string& script) {
  return join(join({"run"}, options), {"--", "sh", "-c", script, "sh"});
}

TEST_CASE("run passes each line as an argument or on stdin, and leaves nothing behind", "[run]") {
  RunCluster cluster;
  cluster.env["DRAINQ_CREDENTIALS"] = "meant-for-another-producer";
  const ProcessOptions lines{.input = "a b\n$(c)\n"};
  CHECK(cluster.drainq({"run", "--", "echo", "x"}, lines).out == "x a b\nx $(c)\n");
  CHECK(cluster.drainq({"run", "--", "echo", "{}", "x"}, lines).out == "a b x\n$(c) x\n");
  CHECK(cluster.drainq({"run", "--stdin", "--", "wc", "-c"}, lines).out == "3\n4\n");
  CHECK(cluster.drainq({"run", "--", "false"}).exit == 0);

  const auto mixed = cluster.drainq(
      run_script({}, "echo $1 >> starts; echo out$1; echo first$1 >&2; echo last >&2; exit $1"),
      {.input = "0\n1\n"});
  CHECK(mixed.exit == 1);
  CHECK(mixed.out == "out0\n");
  CHECK(mixed.err.starts_with("first0\nlast\nfirst1\nlast\n"));
  CHECK(contains(mixed.err, "--failed or --json"));
  CHECK(cluster.dir.lines("starts").size() == 2);
  CHECK(std::filesystem::is_empty(cluster.tmp.path()));
}

TEST_CASE("run refuses a COMMAND that cannot work, and does not record it", "[run]") {
  RunCluster cluster;
  const auto attempt = [&](const Args& args) {
    return cluster.drainq(join({"run", "--data", "kept"}, args), {.input = "a\n"});
  };
  for (const auto& args : {Args{}, Args{"echo"}, Args{"--", "no-such-program"},
                           Args{"--", "echo", "{}.png"}, Args{"--stdin", "--", "echo", "{}"}}) {
    CAPTURE(args);
    CHECK(attempt(args).exit == 2);
  }
  CHECK(attempt({"--literal-braces", "--", "echo", "x{}"}).out == "x{} a\n");
}

TEST_CASE("Ctrl-C drains a run, which carries on only with the same input and COMMAND", "[run]") {
  RunCluster cluster;
  Gate gate;
  const auto script = "echo $1 >> starts; " + gate.pass() + "echo out$1";
  const auto input = cluster.dir.write("input", numbered_lines(1, 4));
  auto& first = cluster.start(join({"drainq"}, run_script({"-j", "2", "--lines", input}, script)),
                              {.terminal = true});
  gate.wait_for_arrivals(2);
  first.write("\x03");
  first.wait_for_out("draining");
  gate.open();
  CHECK(first.wait() == 130);
  const auto printed = first.out();
  CHECK(contains(printed, "out1"));
  CHECK(contains(printed, "out2"));
  CHECK(contains(printed, "2 succeeded, 2 waiting"));

  const auto data = std::filesystem::directory_iterator { cluster.tmp.path() } -> path().string();
  CHECK(contains(printed, "--data " + data));
  const auto again = run_script({"--data", data}, script);
  for (const auto* changed : {"1\n2\n3\n", "1\n2\n3\n5\n", "1\n2\n3\n4\n5\n"}) {
    CHECK(cluster.drainq(again, {.input = changed}).exit == 2);
  }
  const ProcessOptions same{.input = numbered_lines(1, 4)};
  CHECK(cluster.drainq(run_script({"--data", data}, script + " "), same).exit == 2);
  CHECK(cluster.dir.lines("starts").size() == 2);

  CHECK(cluster.drainq(again, same).out == "out1\nout2\nout3\nout4\n");
  CHECK(cluster.dir.lines("starts").size() == 4);
}

TEST_CASE("however a run is cut short its handlers end and it can be carried on", "[run]") {
  RunCluster cluster;
  Gate gate;
  const auto args =
      run_script({"--data", "kept", "-j", "1"}, "echo $$ >> pids; " + gate.pass() + "echo out$1");
  auto& first = cluster.start(join({"drainq"}, args), {.input_pipe = true});
  first.write("1\n");
  gate.wait_for_arrivals(1);

  SECTION("by a second Ctrl-C") {
    first.signal(SIGTERM);
    first.wait_for_log("draining");
    CHECK(first.stop(SIGINT) == 143);
  }
  SECTION("by SIGKILL") { first.stop(SIGKILL); }
  SECTION("by the death of its consumer") {
    const auto pid = std::to_string(first.pid());
    ::kill(std::stoi(read_file("/proc/" + pid + "/task/" + pid + "/children")), SIGKILL);
    CHECK(first.wait() == 3);
    CHECK(contains(first.err(), "--data kept"));
  }
  CHECK(eventually([&] { return !is_alive(std::stoi(cluster.dir.read("pids"))); }));
  gate.open();
  const auto second = cluster.drainq(args, {.input = "1\n2\n"});
  CHECK(second.exit == 0);
  CHECK(second.out == "out1\nout2\n");
}

TEST_CASE("run prints while its pipe is open, and keeps what came before a bad line", "[run]") {
  RunCluster cluster;
  auto& run =
      cluster.start({"drainq", "run", "--data", "kept", "--", "echo"}, {.input_pipe = true});
  run.write("a\n");
  run.wait_for_out("a\n");
  run.write({"b\0", 2});
  CHECK(run.wait() == 2);
  CHECK(contains(run.err(), "line 2"));
  CHECK(cluster.drainq({"run", "--data", "kept", "--", "echo"}, {.input = "a\nb\n"}).out ==
        "a\nb\n");
}

TEST_CASE("a run with open input ends at --max-failures, and --retry-failed completes it",
          "[run]") {
  RunCluster cluster;
  const auto with = [](const Args& options) {
    return run_script(join({"--data", "kept", "-j", "1", "--max-failures", "1"}, options),
                      "echo $1 >> starts; [ $1 != 2 ] || [ -e mended ] || exit; echo out$1");
  };
  auto& first = cluster.start(join({"drainq"}, with({})), {.input_pipe = true});
  first.write("1\n2\n");
  CHECK(first.wait() == 1);
  CHECK(first.out() == "out1\n");

  cluster.dir.write("mended", "");
  const ProcessOptions all{.input = numbered_lines(1, 4)};
  const auto replayed = cluster.drainq(with({}), all);
  CHECK(replayed.exit == 1);
  CHECK(contains(replayed.err, "carrying on: 1 succeeded, 1 failed earlier; --retry-failed"));
  CHECK(cluster.drainq(with({"--retry-failed"}), {.input = "other\n"}).exit == 2);
  CHECK(cluster.dir.read("starts") == "1\n2\n");

  const auto retried = cluster.drainq(with({"--retry-failed"}), all);
  CHECK(retried.exit == 0);
  CHECK(retried.out == "out1\nout2\nout3\nout4\n");
  CHECK(cluster.dir.read("starts") == "1\n2\n2\n3\n4\n");
}

TEST_CASE("no job starts after the one that reaches --max-failures, however quick they are",
          "[run]") {
  RunCluster cluster;
  const auto halted = cluster.drainq(
      run_script({"-j", "1", "--max-failures", "1"}, "echo $1 >> starts; [ $1 != 100 ]"),
      {.input = numbered_lines(1, 1000)});
  CHECK(halted.exit == 1);
  CHECK(cluster.dir.read("starts") == numbered_lines(1, 100));
  CHECK_FALSE(contains(halted.err, "limit"));
}

TEST_CASE("run points GNU parallel's syntax to drainq parallel", "[run]") {
  RunCluster cluster;
  for (const auto* word : {":::", "::::", "{.}", "out/{/.}.png", "{#}", "{2}"}) {
    CAPTURE(word);
    CHECK(contains(cluster.drainq({"run", "--", "echo", word, "a"}).err, "`drainq parallel`"));
  }
  CHECK(cluster.drainq({"run", "--literal-braces", "--", "echo", "{.}"}).err.empty());
  CHECK(cluster.drainq({"run", "--", "echo", "${1}", "a{2}"}).err.empty());
}

TEST_CASE("a run removes the folders of a killed one, but none that is in use or kept", "[run]") {
  RunCluster cluster;
  Gate gate;
  const auto script = gate.pass() + "echo out$1";
  const auto folders = [&](const std::string& prefix) {
    std::vector<std::string> found;
    for (const auto& each : std::filesystem::directory_iterator{cluster.tmp.path()}) {
      if (each.path().filename().string().starts_with(prefix)) found.push_back(each.path());
    }
    return found;
  };
  auto& first =
      cluster.start(join({"drainq"}, run_script({"-j", "1"}, script)), {.input = "1\n2\n"});
  gate.wait_for_arrivals(1);
  cluster.drainq({"run", "--", "true"});
  REQUIRE(folders("drainq-run-").size() == 1);
  REQUIRE(folders("drainq-sockets-").size() == 1);

  std::size_t kept = 1;
  SECTION("killed") {
    first.stop(SIGKILL);
    kept = 0;
  }
  SECTION("killed, and then named with --data") {
    first.stop(SIGKILL);
    gate.open();
    const auto again = run_script({"--data", folders("drainq-run-").front()}, script);
    CHECK(cluster.drainq(again, {.input = "1\n2\n"}).out == "out1\nout2\n");
  }
  SECTION("interrupted") {
    first.signal(SIGTERM);
    first.wait_for_log("draining");
    first.stop(SIGINT);
  }
  cluster.drainq({"run", "--", "true"});
  CHECK(folders("drainq-run-").size() == kept);
  CHECK(folders("drainq-sockets-").empty());
}

TEST_CASE("SIGHUP drains a run, unless it is under nohup", "[run]") {
  RunCluster cluster;
  Gate gate;
  const bool ignored = GENERATE(false, true);
  auto& run = cluster.start(
      join({"drainq"}, run_script({"--data", "kept", "-j", "1"}, gate.pass() + "echo out$1")),
      {.input = "1\n2\n", .wrapper = ignored ? Args{"nohup"} : Args{}});
  gate.wait_for_arrivals(1);
  run.signal(SIGHUP);
  if (!ignored) run.wait_for_log("draining");
  gate.open();
  CHECK(run.wait() == (ignored ? 0 : 129));
  CHECK(run.out().starts_with("out1\n"));
  CHECK(contains(run.err(), "--data kept") == !ignored);
  CHECK(std::filesystem::is_empty(cluster.tmp.path()));
}

}  // namespace
}  // namespace drainq::test
