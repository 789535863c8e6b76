#include <filesystem>
#include <string>

#include "common/exit_code.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {

TEST_CASE("after a restore, a debounced payload takes no id that a handler may have seen",
          "[storage]") {
  Cluster cluster;
  const auto debounce = [&](const std::string& payload) {
    const Args submit{"submit", "q", payload, "--debounce", "k", "--delay", "1ms", "--json"};
    return Json::parse(cluster.drainq(submit).out).at("id");
  };
  const auto run_unless_repeated = [&](const Json& id) {
    auto& consumer = cluster.start_shell_consumer(
        "q", "if mkdir seen-$DRAINQ_JOB_ID; then echo $1 >> effects; fi");
    REQUIRE(eventually([&] { return cluster.show(id)["state"] == "succeeded"; }));
    consumer.stop();
  };
  cluster.start_producer();
  const Json first = debounce("v1");
  std::filesystem::create_directory(cluster.dir / "restored");
  REQUIRE(cluster.drainq({"backup", "restored/drainq.db"}).exit == exit_code::done);
  run_unless_repeated(first);
  cluster.producer().stop();

  cluster.start_producer({"--data", "restored"});
  REQUIRE(cluster.show(first)["state"] == "waiting");
  if (GENERATE(false, true)) cluster.restart_producer();
  const Json second = debounce("v2");
  CHECK(second != first);
  CHECK(debounce("v3") == second);
  run_unless_repeated(second);
  CHECK(cluster.dir.lines("effects") == Args{"v1", "v3"});
  CHECK(cluster.show(first)["state"] == "cancelled");
}

}  // namespace drainq::test
