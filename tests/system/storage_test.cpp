// The SQLite store as an operator meets it: backups and refusals.
#include <filesystem>
#include <string>

#include "common/exit_code.h"
#include "common/limits.h"
#include "tests/system/scenario.h"

namespace drainq::test {

TEST_CASE("a backup taken under load restores every job in the state it had", "[storage]") {
  Cluster live;
  live.start_producer();
  live.start_consumer({"q", "--echo"});
  const auto large = live.dir.write("large", std::string(3 * limits::mib, 'x'));
  const auto done = live.submit("q", {"--payload-file", large});
  const auto done_results = live.wait_for_results(done);
  const auto waiting = live.submit("unserved", {"a", "b"});
  auto& load = live.start(
      {"sh", "-c",
       "i=0; while echo $((i += 1)); do sleep 0.005; done | drainq submit q --batch load"});
  REQUIRE(eventually([&] { return live.queue("q")["succeeded"] > 10; }));

  Cluster restored;
  std::filesystem::create_directory(restored.dir / "data");
  const auto file = restored.dir / "data/drainq.db";
  REQUIRE(live.drainq({"backup", file}).exit == exit_code::done);
  REQUIRE(load.running());

  restored.start_producer({"--consumer-timeout", "2s"});
  CHECK((restored.results(done) == done_results));
  CHECK(restored.queue("unserved")["waiting"] == 2);
  restored.start_consumer({"q", "--echo"});
  restored.start_consumer({"unserved", "--echo"});
  CHECK(restored.drainq({"results", waiting, "--wait"}).out == "ab");

  REQUIRE(eventually([&] {
    const Json queue = restored.queue("q");
    return queue["waiting"] == 0 && queue["running"] == 0;
  }));
  const auto results = restored.results("load");
  REQUIRE(results.size() >= 10);
  CHECK(restored.queue("q")["succeeded"] == results.size() + 1);
  for (std::size_t i = 0; i < results.size(); ++i) {
    REQUIRE(results[i]["output"] == std::to_string(i + 1));
  }
}

TEST_CASE("a result from before a restore settles no later job", "[storage]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  REQUIRE(cluster.drainq({"backup", "empty.db"}).exit == exit_code::done);
  const std::string note_lease = "echo $DRAINQ_LEASE >> leases; ";
  cluster.start_shell_consumer("q", note_lease + gate.pass() + answer_twice, {"-j", "2"});
  cluster.submit("q", {"100"});
  gate.wait_for_arrivals(1);

  cluster.producer().stop();
  std::filesystem::rename(cluster.dir / "empty.db", cluster.dir / "data/drainq.db");
  cluster.restart_producer();
  const auto batch = cluster.submit("q", {"1"});
  gate.open();
  check_answers(cluster.wait_for_results(batch), 1);
  const auto leases = cluster.dir.lines("leases");
  CHECK(std::stoull(leases.at(1)) > std::stoull(leases.at(0)));
}

TEST_CASE("a backup overwrites nothing, and leaves nothing when it fails", "[storage]") {
  Cluster cluster;
  const TempDir target;
  CHECK(cluster.drainq({"backup", target / "copy", "--connect-timeout", "100ms"}).exit ==
        exit_code::unavailable);
  auto& interrupted = cluster.start({"drainq", "backup", target / "copy"});
  interrupted.wait_for_log("waiting");
  CHECK(interrupted.stop(SIGINT) == exit_code::interrupted_by(SIGINT));
  CHECK(std::filesystem::is_empty(target.path()));

  cluster.start_producer();
  const auto over = cluster.drainq({"backup", target.write("copy", "mine")});
  CHECK(over.exit == exit_code::usage);
  CHECK(contains(over.err, "exists"));
  CHECK(target.read("copy") == "mine");
  CHECK(contains(cluster.drainq({"backup", target / "missing/copy"}).err, "No such file"));
}

TEST_CASE("a backup removes the draft of one that was killed, and not of one that runs",
          "[storage]") {
  Cluster cluster;
  const TempDir target;
  cluster.env["TMPDIR"] = target.path();
  const std::string file = GENERATE(false, true) ? "-" : (target / "copy").string();
  const auto start_backup = [&]() -> Process& {
    Process& backup = cluster.start({"drainq", "backup", file});
    backup.wait_for_log("waiting");
    return backup;
  };
  const auto files = [&] {
    return std::distance(std::filesystem::directory_iterator{target.path()}, {});
  };
  target.write("copy.partial-of-mine", "");
  Process& first = start_backup();
  Process& second = start_backup();
  first.stop(SIGKILL);
  second.stop(SIGKILL);
  CHECK(files() == 3);

  cluster.start_producer();
  CHECK(cluster.drainq({"backup", file}).exit == exit_code::done);
  CHECK(files() == (file == "-" ? 1 : 2));
}

TEST_CASE("a backup to stdout restores, and leaves no file behind", "[storage]") {
  Cluster live;
  const TempDir scratch;
  live.start_producer();
  const auto batch = live.submit(
      "q", {"--payload-file", live.dir.write("large", std::string(3 * limits::mib, 'x'))});
  live.env["TMPDIR"] = scratch.path();
  const auto backup = live.drainq({"backup", "-"});
  REQUIRE(backup.exit == exit_code::done);
  CHECK_FALSE(std::filesystem::exists(live.dir / "-"));
  CHECK(live.start({"sh", "-c", "drainq backup - >/dev/full"}).wait() == exit_code::usage);
  CHECK(std::filesystem::is_empty(scratch.path()));

  Cluster restored;
  restored.dir.write("data/drainq.db", backup.out);
  restored.start_producer();
  restored.start_consumer({"q", "--", "wc", "-c"});
  CHECK(restored.drainq({"results", batch, "--wait"}).out == "3145728\n");
}

TEST_CASE("the producer refuses a damaged or newer store, and leaves it untouched", "[storage]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("q", {"a"});
  REQUIRE(cluster.producer().stop() == exit_code::done);
  std::string bytes = cluster.dir.read("data/drainq.db");
  std::string cause;

  SECTION("damaged") {
    bytes.resize(bytes.size() / 2);
    cause = "is damaged";
  }
  SECTION("emptied") {
    bytes.clear();
    cause = "is empty";
  }
  SECTION("newer") {
    constexpr std::size_t last_byte_of_user_version = 63;
    ++bytes.at(last_byte_of_user_version);
    cause = "has format";
  }

  cluster.dir.write("data/drainq.db", bytes);
  const auto refused =
      cluster.drainq({"serve", "--data", "data", "--listen", cluster.ports.address().text()});
  CHECK(refused.exit == exit_code::unavailable);
  CHECK(contains(refused.err, cause));
  CHECK((cluster.dir.read("data/drainq.db") == bytes));
}

TEST_CASE("a damaged payload reaches no backup and no handler", "[storage]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("q", {"sound payload"});
  cluster.restart_producer();  // Which moves the journal into the tables.
  CHECK(cluster.queue("q")["waiting"] == 1);
  REQUIRE(cluster.producer().stop() == exit_code::done);
  std::string bytes = cluster.dir.read("data/drainq.db");
  for (auto at = bytes.find("sound"); at != std::string::npos; at = bytes.find("sound")) {
    bytes[at] = 'r';
  }
  cluster.dir.write("data/drainq.db", bytes);

  cluster.start_producer();
  const auto backup = cluster.drainq({"backup", "copy"});
  CHECK(backup.exit == exit_code::unavailable);
  CHECK(contains(backup.err, "fails its checksum"));
  CHECK_FALSE(std::filesystem::exists(cluster.dir / "copy"));

  cluster.start_consumer({"q", "--", "touch", "ran"});
  CHECK(cluster.producer().wait() == exit_code::unavailable);
  CHECK(contains(cluster.producer().err(), "fails its checksum"));
  CHECK_FALSE(std::filesystem::exists(cluster.dir / "ran"));
}

}  // namespace drainq::test
