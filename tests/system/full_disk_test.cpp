// The SQLite store on a disk that has no room.
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "common/exit_code.h"
#include "common/limits.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

// On a small disk that only it sees. Returns a path to that disk, or nothing to skip the test.
std::optional<std::filesystem::path> start_producer_on_small_disk(Cluster& cluster, int mib = 4) {
  const auto data = cluster.dir / "data";
  std::filesystem::create_directory(data);
  const bool root = ::geteuid() == 0;
  auto& mounts = cluster.start(
      {"unshare", root ? "-m" : "-rm", "sh", "-c",
       fmt::format("mount -t tmpfs -o size={}m tmpfs data && echo mounted && exec sleep infinity",
                   mib)});
  REQUIRE(eventually([&] { return !mounts.running() || contains(mounts.out(), "mounted"); }));
  if (!mounts.running()) {
    WARN("skipped: this machine allows no private mount: " << mounts.err());
    return std::nullopt;
  }
  const Args enter{"nsenter", "-t", std::to_string(mounts.pid()), "-m"};
  cluster.start_producer({},
                         {.wrapper = root ? enter : join(enter, {"-U", "--preserve-credentials"})});
  return fmt::format("/proc/{}/root{}", mounts.pid(), data.string());
}

}  // namespace

TEST_CASE("a job that was too large for the disk leaves the room to others", "[storage]") {
  Cluster cluster;
  const auto data = start_producer_on_small_disk(cluster);
  if (!data) return;
  const auto large = cluster.dir.write("large", std::string(5 * limits::mib, 'x'));
  const auto refused =
      cluster.drainq({"submit", "q", "--payload-file", large, "--connect-timeout", "1s"});
  CHECK(contains(refused.err, "the disk is full"));
  cluster.submit("q", {"small"});
  CHECK(std::filesystem::space(*data).available > 3 * limits::mib);
}

TEST_CASE("a full disk refuses new jobs, keeps the accepted ones over a restart, and recovers",
          "[storage]") {
  Cluster cluster;
  const auto data = start_producer_on_small_disk(cluster);
  if (!data) return;
  const auto accepted = cluster.submit("q", {"a", "b", "c"});

  const auto filler = *data / "filler";
  const auto fill_disk = [&] {
    std::ofstream{filler, std::ios::app} << std::string(4 * limits::mib, 'x');
  };
  const auto large = cluster.dir.write("large", std::string(limits::mib, 'x'));
  const auto check_refusal = [&] {
    const auto refused =
        cluster.drainq({"submit", "q", "--payload-file", large, "--connect-timeout", "1s"});
    CHECK(refused.exit == exit_code::unavailable);
    CHECK(contains(refused.err, "the disk is full"));
  };
  fill_disk();
  check_refusal();
  // Small jobs may still fit the room that the log has already.
  REQUIRE(eventually([&] {
    return cluster.drainq({"submit", "small", "x", "--connect-timeout", "1s"}).exit != 0;
  }));

  // Stopping may give back the log's space.
  cluster.producer().stop(GENERATE(SIGTERM, SIGKILL));
  fill_disk();
  cluster.restart_producer();
  CHECK(contains(cluster.status()["store"].get<std::string>(), "the disk is full"));
  CHECK(cluster.queue("q")["waiting"] == 3);
  check_refusal();
  cluster.start_consumer({"q", "--echo"});

  std::filesystem::remove(filler);
  CHECK(cluster.drainq({"results", accepted, "--wait"}).out == "abc");
  CHECK(cluster.drainq({"submit", "q", "d", "--wait"}).out == "d");
  CHECK(cluster.status()["store"] == "ok");
}

TEST_CASE("a disk that waiting jobs have filled is freed from inside", "[storage]") {
  Cluster cluster;
  const auto data = start_producer_on_small_disk(cluster, 8);
  if (!data) return;
  cluster.submit("other", {"kept"});
  std::string lines;
  for (int i = 0; i < 100'000; ++i) lines.append(100, 'x') += '\n';
  const auto filled = cluster.drainq({"submit", "q", "--batch", "flood", "--connect-timeout", "1s",
                                      "--lines", cluster.dir.write("lines", lines)});
  REQUIRE(contains(filled.err, "the disk is full"));
  std::ofstream{*data / "filler"} << std::string(8 * limits::mib, 'x');
  REQUIRE(eventually([&] {
    return cluster.drainq({"submit", "q", lines.substr(0, 60'000), "--connect-timeout", "1s"})
               .exit != 0;
  }));

  CHECK(cluster.drainq({"cancel", "--job", "2"}).out == "cancelled 1 job\n");
  CHECK(cluster.drainq({"delete", "--queue", "q", "--yes"}).exit == 0);
  cluster.start_consumer({"other", "--echo"});
  CHECK(cluster.drainq({"submit", "other", "more", "--wait"}).out == "more");
  CHECK(cluster.show(1)["state"] == "succeeded");
}

TEST_CASE("a store that has filled its disk can be backed up, and retention frees it",
          "[storage]") {
  Cluster cluster;
  const auto data = start_producer_on_small_disk(cluster, 8);
  if (!data) return;
  cluster.start_consumer({"q", "--", "true"});
  const auto payload = cluster.dir.write("payload", std::string(200 * limits::kib, 'x'));
  const auto submit = [&](const char* timeout) {
    return cluster.drainq(
        {"submit", "q", "--payload-file", payload, "--wait", "--connect-timeout", timeout});
  };
  REQUIRE(eventually([&] { return contains(submit("1s").err, "the disk is full"); }));
  std::ofstream{*data / "filler"} << std::string(8 * limits::mib, 'x');

  Cluster restored;
  std::filesystem::create_directory(restored.dir / "data");
  const auto backup = cluster.drainq({"backup", restored.dir / "data/drainq.db"});
  INFO(backup.err);
  REQUIRE(backup.exit == exit_code::done);
  restored.start_producer();
  CHECK(restored.queue("q")["succeeded"] == cluster.queue("q")["succeeded"]);

  cluster.env["DRAINQ_KEEP"] = "1s";
  cluster.restart_producer();
  for (int i = 0; i < 5; ++i) REQUIRE(submit("30s").exit == exit_code::done);
}

TEST_CASE("a result that is too large for the disk holds up no other work", "[storage]") {
  Cluster cluster;
  cluster.env["DRAINQ_CONSUMER_TIMEOUT"] = "3s";
  if (!start_producer_on_small_disk(cluster)) return;
  Gate gate;
  auto& doomed = cluster.start_shell_consumer("other", gate.pass());
  const auto other = cluster.submit("other", {"a"});
  gate.wait_for_arrivals(1);

  cluster.start_shell_consumer("large", "head -c 5000000 /dev/zero");
  const auto large = cluster.submit("large", {"a"});
  cluster.producer().wait_for_log("the disk is full");
  doomed.stop(SIGKILL);
  cluster.start_consumer({"other", "--echo"});
  CHECK(cluster.wait_for_results(other).at(0)["output"] == "a");

  cluster.drainq({"cancel", "--batch", large});
  CHECK(cluster.wait_for_results(large).at(0)["state"] != "succeeded");
  CHECK(eventually([&] { return cluster.status()["store"] == "ok"; }));
}

}  // namespace drainq::test
