#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <string>

#include "common/os/descriptor.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/system/scenario.h"

// What goes wrong around a consumer: its program, its log, its terminal and its TMPDIR.
namespace drainq::test {
namespace {

bool health_comes_to_say(Cluster& cluster, int exit, const std::string& text) {
  return eventually([&] {
    const Finished probe = cluster.start_consumer({"--health"}).finish();
    return probe.exit == exit && contains(probe.out, text);
  });
}

// A log whose reader has stopped.
struct UnreadLog {
  UnreadLog() {
    REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
    reader = Descriptor{::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC)};
    while (::write(reader.get(), "\n", 1) == 1) {
    }
  }

  [[nodiscard]] ProcessOptions options() const {
    return {.wrapper = {"sh", "-c", R"(exec "$@" 2>"$0")", path}};
  }

  std::string& read() {
    std::array<char, 65'536> chunk{};
    for (ssize_t got = 0; (got = ::read(reader.get(), chunk.data(), chunk.size())) > 0;) {
      text.append(chunk.data(), static_cast<std::size_t>(got));
    }
    return text;
  }

  TempDir dir;
  std::filesystem::path path = dir / "log";
  Descriptor reader;
  std::string text;
};

TEST_CASE("a command that can no longer be started costs no attempt, and the consumer says why",
          "[handlers]") {
  Cluster cluster;
  cluster.env["TMPDIR"] = cluster.dir.path();
  cluster.start_producer();
  cluster.dir.write("vital", "#!/bin/sh\necho ok\n");
  cluster.dir.write("indirect", "#!/usr/bin/env ./vital\n");
  const Args command = GENERATE(Args{"./vital"}, Args{"sh", "-e", "vital"}, Args{"./indirect"});
  auto& consumer = cluster.start_consumer(join({"q", "-j", "2", "--"}, command));
  REQUIRE(health_comes_to_say(cluster, 0, "healthy"));

  std::filesystem::rename(cluster.dir / "vital", cluster.dir / "away");
  const auto batch = cluster.submit("q", {"--attempts", "1"}, numbered_lines(1, 20));
  consumer.wait_for_log("tried again in 400ms");
  CHECK(health_comes_to_say(cluster, 1, "vital': file not found"));
  CHECK(cluster.results(batch).empty());

  std::filesystem::rename(cluster.dir / "away", cluster.dir / "vital");
  CHECK(cluster.drainq({"results", batch, "--wait"}).exit == 0);
  CHECK(health_comes_to_say(cluster, 0, "healthy"));
}

TEST_CASE("the last line of a persistent handler that cannot start is told", "[handlers]") {
  Cluster cluster;
  cluster.env["TMPDIR"] = cluster.dir.path();
  cluster.start_producer();
  cluster.start_consumer({"q", "--persistent", "--", "python3", "-c", "import no_such_model"});
  CHECK(health_comes_to_say(cluster, 1, "No module named 'no_such_model'"));
  CHECK(eventually([&] { return contains(cluster.drainq({"status"}).out, "'no_such_model'"); }));
}

TEST_CASE("the health probe finds a consumer whose file it cannot see", "[handlers]") {
  Cluster cluster;
  const TempDir scratch;
  cluster.env["TMPDIR"] = scratch.path();
  cluster.start_producer();
  SECTION("removed") {
    cluster.start_consumer({"q", "--echo"}).wait_for_log("connected");
    for (const auto& entry : std::filesystem::directory_iterator{scratch.path()}) {
      std::filesystem::remove_all(entry.path());
    }
  }
  SECTION("in a private folder") {
    if (!has_namespaces()) return;
    cluster
        .start_consumer({"q", "--echo"},
                        {.wrapper = {"unshare", "--map-root-user", "--mount", "sh", "-c",
                                     R"(mount -t tmpfs none "$TMPDIR" && exec "$@")", "sh"}})
        .wait_for_log("connected");
  }
  REQUIRE(std::filesystem::is_empty(scratch.path()));
  CHECK(health_comes_to_say(cluster, 0, "healthy"));
  cluster.env["TMPDIR"] = cluster.dir.path();
  CHECK(health_comes_to_say(cluster, 1, "with PID"));
}

TEST_CASE("SIGHUP drains a consumer, unless it was ignored", "[handlers]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  const bool ignored = GENERATE(false, true);
  auto& consumer = cluster.start_shell_consumer(
      "q", gate.pass() + "echo whole", {"-j", "1"},
      {.wrapper = {"env", ignored ? "--ignore-signal=HUP" : "--default-signal=HUP"}});
  const auto batch = cluster.submit("q", {"x"});
  gate.wait_for_arrivals(1);
  consumer.signal(SIGHUP);
  if (!ignored) consumer.wait_for_log("draining");
  gate.open();
  CHECK(cluster.wait_for_results(batch).at(0)["output"] == "whole\n");
  if (ignored) {
    CHECK(cluster.drainq({"submit", "q", "y", "--wait"}).exit == 0);
    consumer.signal(SIGTERM);
  }
  CHECK(consumer.wait() == 0);
}

TEST_CASE("a log that nobody reads stops neither program, and dropped lines are counted",
          "[handlers]") {
  Cluster cluster;
  const UnreadLog producer_log;
  UnreadLog log;
  auto& producer = cluster.start(
      {"drainq", "serve", "--data", "data", "--listen", cluster.ports.address().text()},
      producer_log.options());
  constexpr int lines = 2000;
  cluster.dir.write("handler", R"(echo '{"ready":true}'
    while read -r line; do
      id=${line#*:}
      yes "$WORDS" | head -n 2000 >&2
      echo "{\"id\":${id%%,*},\"output\":1}"
    done)");
  cluster.env["WORDS"] = std::string(1000, 'w');
  auto& consumer =
      cluster.start_consumer({"q", "--persistent", "--", "sh", "handler"}, log.options());
  CHECK(cluster.drainq({"submit", "q", "x", "--wait"}).exit == 0);

  SECTION("until it is read again") {
    REQUIRE(eventually([&] { return contains(log.read(), "which was not being read"); }));
    int seen = 0;
    for (const std::string& line : split_lines(log.text)) seen += contains(line, "www") ? 1 : 0;
    CHECK(seen < lines);
    CHECK(contains(log.text, "dropped " + std::to_string(lines - seen) + " lines"));
  }
  SECTION("to the end") { CHECK(consumer.stop() == 0); }
  CHECK(producer.stop() == 0);
}

TEST_CASE("a consumer reads numbers as decimal, and a log level in its usual spellings",
          "[handlers]") {
  Cluster cluster;
  cluster
      .start_consumer({"q", "--echo"},
                      {.env = {{"DRAINQ_SLOTS", "010"}, {"DRAINQ_LOG_LEVEL", "INFO"}}})
      .wait_for_log("with 10 slots");
  cluster
      .start_consumer(
          {"q", "--persistent", "--per-process", "09", "--log-format", "JSON", "--", "cat"})
      .wait_for_log(R"(with 9 slots"})");
  auto& quiet = cluster.start_consumer({"q", "--echo", "--log-level", "Warning"});
  quiet.wait_for_log("waiting for the producer");
  CHECK_FALSE(contains(quiet.err(), "serves"));
}

}  // namespace
}  // namespace drainq::test
