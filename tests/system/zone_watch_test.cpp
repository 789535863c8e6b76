// What it costs a producer to follow the zone files.
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>

#include "common/exit_code.h"
#include "common/os/descriptor.h"
#include "producer/core/ledger/ledger.h"
#include "producer/store/sqlite_store.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

// A new folder of zones, in which Town has the rules of `zone`.
void install_town(Cluster& cluster, const std::string& folder, const std::string& zone) {
  std::filesystem::create_directory(cluster.dir / folder);
  std::filesystem::copy_file("/usr/share/zoneinfo/" + zone, cluster.dir / folder / "Town");
  cluster.env["TZDIR"] = cluster.dir / folder;
}

void set_watched_schedule(Cluster& cluster, const Args& args) {
  REQUIRE(cluster.drainq(join({"schedule", "set", "--queue", "q"}, args)).exit == exit_code::done);
}

}  // namespace

TEST_CASE("a producer leaves the zone files alone until a schedule has a zone", "[schedules]") {
  Cluster cluster;
  install_town(cluster, "zones", "Asia/Tokyo");
  const Descriptor watch{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  REQUIRE(::inotify_add_watch(watch.get(), (cluster.dir / "zones").c_str(), IN_OPEN) >= 0);
  const auto opened = [&] {
    std::array<char, 4096> events{};
    return ::read(watch.get(), events.data(), events.size()) > 0;
  };

  cluster.start_producer();
  set_watched_schedule(cluster, {"often", "--every", "100ms"});
  set_watched_schedule(cluster, {"noon", "--cron", "0 12 * * *"});
  cluster.restart_producer();
  REQUIRE(eventually([&] { return !cluster.queue("q").is_null(); }));
  CHECK_FALSE(opened());

  set_watched_schedule(cluster, {"noon", "--cron", "0 12 * * *", "--tz", "Town"});
  CHECK(opened());
}

TEST_CASE("a copy of the same zone data is no change of zones", "[schedules]") {
  Cluster cluster;
  const auto stamp_after_serving = [&](const std::string& folder, const std::string& zone) {
    install_town(cluster, folder, zone);
    cluster.start_producer();
    set_watched_schedule(cluster, {"noon", "--cron", "0 12 * * *", "--tz", "Town"});
    REQUIRE(cluster.producer().stop() == exit_code::done);
    const auto store = producer::read_sqlite(cluster.dir / "data");
    producer::Ledger ledger{*store, {}};
    const auto header = ledger.find<stored::Schedules>(producer::Table::schedule_times, {});
    return header.value_or(stored::Schedules{}).zone_files();
  };
  const std::uint64_t first = stamp_after_serving("first", "Asia/Tokyo");
  CHECK(stamp_after_serving("copy", "Asia/Tokyo") == first);
  CHECK(stamp_after_serving("other", "Asia/Dubai") != first);
}

}  // namespace drainq::test
