// Schedules and the system's zone files, which zic makes here.
#include <string>

#include "common/exit_code.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

void compile_zones(Cluster& cluster, const std::string& form, const std::string& source) {
  cluster.env["TZDIR"] = cluster.dir / "zones";
  const Finished zic = run({"/usr/sbin/zic", "-b", form, "-d", cluster.dir / "zones",
                            cluster.dir.write("rules", source)});
  INFO(zic.err);
  REQUIRE(zic.exit == 0);
}

// The time of day in UTC at which a schedule for noon in Test/Town next runs.
std::string utc_of_noon(Cluster& cluster, const Args& args) {
  const Finished finished = cluster.drainq(join({"schedule", "--json"}, args));
  if (finished.exit != exit_code::done) return finished.err;
  return Json::parse(finished.out).at("next_at").get<std::string>().substr(11, 5);
}

std::string set_noon(Cluster& cluster, const std::string& name) {
  return utc_of_noon(cluster,
                     {"set", name, "--queue", "q", "--cron", "0 12 * * *", "--tz", "Test/Town"});
}

TEST_CASE("slim zone files give the same times as fat ones", "[schedules]") {
  Cluster cluster;
  // As Lisbon did, it left another zone at the moment when its summer time began.
  compile_zones(cluster, GENERATE("slim", "fat"), R"(
      Rule Summer 1981 max - Mar lastSun 1:00u 1:00 S
      Rule Summer 1981 max - Oct lastSun 1:00u 0 -
      Zone Test/Town 1:00 Summer CE%sT 1996 Mar 31 1:00u
                     0:00 Summer WE%sT
)");
  const Finished next =
      cluster.drainq({"schedule", "next", "--cron", "0 9 1 1,7 *", "--tz", "Test/Town", "--from",
                      "2029-12-01T00:00Z", "--count", "2"});
  CHECK(next.out == "2030-01-01T09:00:00+00:00\n2030-07-01T09:00:00+01:00\n");
  CHECK(next.err.empty());
}

TEST_CASE("a running producer reads a zone that appears or changes", "[schedules]") {
  Cluster cluster;
  compile_zones(cluster, "slim", "Zone Test/Other 0:00 - GMT\n");
  cluster.start_producer();
  CHECK(contains(set_noon(cluster, "early"), "unknown"));
  compile_zones(cluster, "slim", "Zone Test/Town 2:00 - EET\n");
  CHECK(set_noon(cluster, "first") == "10:00");
  compile_zones(cluster, "slim", "Zone Test/Town 3:00 - MSK\n");
  CHECK(set_noon(cluster, "second") == "09:00");
}

TEST_CASE("next times move when a zone changes, under a producer or between two", "[schedules]") {
  Cluster cluster;
  compile_zones(cluster, "slim", "Zone Test/Town 2:00 - EET\n");
  cluster.start_producer();
  REQUIRE(set_noon(cluster, "noon") == "10:00");
  compile_zones(cluster, "slim", "Zone Test/Town 3:00 - MSK\n");
  REQUIRE(eventually([&] { return utc_of_noon(cluster, {"show", "noon"}) == "09:00"; }));

  cluster.producer().stop();
  compile_zones(cluster, "slim", "Zone Test/Town 1:00 - CET\n");
  cluster.start_producer();
  REQUIRE(eventually([&] { return utc_of_noon(cluster, {"show", "noon"}) == "11:00"; }));
}

}  // namespace
}  // namespace drainq::test
