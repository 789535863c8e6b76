// Stores that the first release of format 2 wrote. tests/fixtures/make-format-2 tells of each job.
#include <algorithm>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/exit_code.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/system/busy_store.h"

namespace drainq::test {
namespace {

void serve_fixture(Cluster& cluster, const std::string& fixture = "format-2.db") {
  std::filesystem::create_directory(cluster.dir / "data");
  cluster.dir.write("data/drainq.db", read_file(source_dir() / "tests/fixtures" / fixture));
  cluster.env["DRAINQ_KEEP"] = "36500d";  // Its finished batches must not expire as it ages.
  cluster.start_producer();
}

void must(Cluster& cluster, const Args& command) {
  const Finished finished = cluster.drainq(command);
  INFO(finished.err);
  REQUIRE(finished.exit == exit_code::done);
}

Args outputs_in(const std::vector<Json>& results) {
  Args outputs;
  for (const Json& job : results) outputs.push_back(job.at("output"));
  return outputs;
}

// What the one job of `batch` finds in its file of results.
Args outputs_read_by(Cluster& cluster, const std::string& batch) {
  cluster.start_shell_consumer("reduce", "cat $DRAINQ_RESULTS");
  return outputs_in(json_lines(outputs_in(cluster.wait_for_results(batch)).at(0)));
}

std::map<std::string, int> count_states(Cluster& cluster) {
  std::map<std::string, int> counts;
  for (const Json& job : json_lines(cluster.drainq({"list", "--json"}).out)) ++counts[job["state"]];
  return counts;
}

}  // namespace

TEST_CASE("a store of format 2 opens whole, and ids go on from its last", "[storage]") {
  Cluster cluster;
  serve_fixture(cluster);
  CHECK(count_states(cluster) ==
        std::map<std::string, int>{
            {"succeeded", 4}, {"failed", 1}, {"cancelled", 2}, {"waiting", 310}});
  CHECK(cluster.submit("map", {"again", "--idempotency-key", "c"}) == "inputs");
  cluster.submit("done", {"new"});
  CHECK(cluster.show(318)["payload"] == "new");
}

TEST_CASE("a store opens on which its own release exits at every start", "[storage]") {
  Cluster cluster;
  serve_fixture(cluster, "format-2-wedged.db");
  CHECK(eventually(
      [&] { return cluster.drainq({"status", "--batch", "doomed"}).exit == exit_code::usage; }));
  CHECK(cluster.restart_producer() == exit_code::done);
  cluster.start_consumer({"late", "--echo"});
  REQUIRE(eventually([&] { return cluster.show(318)["state"] == "succeeded"; }));
  CHECK(count_states(cluster) ==
        std::map<std::string, int>{
            {"succeeded", 4}, {"failed", 1}, {"cancelled", 2}, {"waiting", 310}});
}

TEST_CASE("large outputs of format 2 are read, alone and beside a new one", "[storage]") {
  Cluster cluster;
  serve_fixture(cluster);
  Args outputs{numbered_lines(1, 4000), "1\n2\n", numbered_lines(1, 5000)};
  CHECK((outputs_in(cluster.results("large")) == outputs));
  CHECK((cluster.show(3)["output"] == outputs[2]));

  must(cluster, {"retry", "--job", "1", "--state", "succeeded"});
  cluster.start_shell_consumer("done", "seq 2 $1");
  outputs[0] = numbered_lines(2, 4000);
  CHECK((outputs_read_by(cluster, "of-large") == outputs));
}

TEST_CASE("a batch of format 2 with a duplicate ends, and its dependent reads its own jobs",
          "[storage]") {
  Cluster cluster;
  serve_fixture(cluster);
  cluster.start_consumer({"map", "--echo"});
  // That release kept nothing of a duplicate but its count.
  CHECK(outputs_read_by(cluster, "of-inputs") == Args{"b", "c"});
  CHECK(outputs_in(cluster.wait_for_results("inputs")) == Args{"b", "c"});
  CHECK(
      cluster.drainq({"submit", "map", "x", "--idempotency-key", "a", "--batch", "anew", "--wait"})
          .out == "a");
}

TEST_CASE("debounced jobs of format 2 take a new payload, and an expiry that is theirs alone",
          "[storage]") {
  Cluster cluster;
  serve_fixture(cluster);
  cluster.submit("index", {"v3", "--debounce", "lone", "--delay", "1ms"});
  cluster.submit("index", {"v4", "--debounce", "shared", "--delay", "1ms"});
  cluster.start_consumer({"index", "--echo"});
  CHECK(outputs_in(cluster.wait_for_results("merged")) == Args{"v3"});
  CHECK(cluster.show(13)["payload"] == "v1");
  CHECK(contains(cluster.show(13)["options"].dump(), "2119-01-01"));
  CHECK_FALSE(contains(cluster.show(14)["options"].dump(), "2119-01-01"));

  must(cluster, {"cancel", "--job", "13"});
  CHECK(cluster.wait_for_results("debounced").at(1)["output"] == "v4");
}

TEST_CASE("a tenant of format 2 keeps its limit and its order, and holds up no other",
          "[storage]") {
  Cluster cluster;
  Gate gate;
  serve_fixture(cluster);
  cluster.start_shell_consumer("export", "[ $1 = 0 ] && exit; echo $1 >> order; " + gate.pass(),
                               {"-j", "4"});
  gate.wait_for_arrivals(1);
  cluster.wait_for_results("modest");
  CHECK(cluster.queue("export")["running"] == 1);
  gate.open();
  cluster.wait_for_results("ranked");
  Args order = split_lines(numbered_lines(1, 300));
  std::ranges::reverse(order);
  CHECK(cluster.dir.lines("order") == order);
}

TEST_CASE("cancelled dependents of format 2 are retried, alone or with their prerequisite",
          "[storage]") {
  Cluster cluster;
  serve_fixture(cluster);
  cluster.start_consumer({"done,chain", "--echo"});
  must(cluster, {"retry", "--job", "6", "--state", "cancelled"});
  CHECK(cluster.wait_for_results("second").at(0)["state"] == "cancelled");
  must(cluster, {"retry", "--job", "5"});
  CHECK(eventually([&] { return cluster.show(7)["state"] == "succeeded"; }));
  CHECK(cluster.show(6)["output"] == "second");
}

TEST_CASE("schedules of format 2 go on, and follow their zone", "[storage]") {
  Cluster cluster;
  std::filesystem::create_directories(cluster.dir / "zones/Asia");
  std::filesystem::copy_file("/usr/share/zoneinfo/Asia/Dubai", cluster.dir / "zones/Asia/Tokyo");
  cluster.env["TZDIR"] = cluster.dir / "zones";
  serve_fixture(cluster);
  CHECK(eventually([&] {
    return contains(Json::parse(cluster.drainq({"schedule", "show", "noon", "--json"}).out)
                        .value("next_at", ""),
                    "T08:00");
  }));
  cluster.start_shell_consumer("ticks", "echo $1 >> ticks");
  REQUIRE(eventually([&] { return cluster.dir.lines("ticks").size() > 1; }));
  CHECK(cluster.dir.lines("ticks").at(1) == "tick");
}

TEST_CASE("once its jobs have ended and are purged, a store of format 2 is empty", "[storage]") {
  Cluster cluster;
  serve_fixture(cluster, GENERATE("format-2.db", "format-2-wedged.db"));
  must(cluster, {"schedule", "remove", "noon"});
  must(cluster, {"schedule", "remove", "often"});
  must(cluster, {"limit", "export", "--tenant", "busy", "--clear"});
  must(cluster, {"cancel", "--batch", "debounced"});
  cluster.env["DRAINQ_KEEP"] = "1ms";
  cluster.restart_producer();
  cluster.start_consumer({"reduce,map,index,export,late,ticks", "--echo"});
  REQUIRE(eventually([&] { return count_states(cluster).empty(); }));
  check_no_row_is_left(cluster);
}

}  // namespace drainq::test
