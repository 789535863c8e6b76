#include <drainq/client.h>

#include <chrono>
#include <csignal>
#include <optional>
#include <string>

#include "tests/support/postgres.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

void must_work(Cluster& cluster, const Args& args) {
  const auto finished = cluster.drainq(args);
  CAPTURE(args, finished.err);
  REQUIRE(finished.exit == 0);
}

Json tenants_of(Cluster& cluster, const std::string& queue) {
  const auto status = cluster.drainq({"status", "--queue", queue, "--json"});
  return Json::parse(status.out).at("queues").at(0).value("tenants", Json::array());
}

}  // namespace

TEST_CASE("tenants' shares, limits and pauses hold through a killed producer", "[tenants]") {
  Cluster cluster;
  std::optional<Postgres> postgres;
  if (GENERATE(false, true)) postgres.emplace();
  cluster.start_producer(postgres ? Args{"--store", postgres->url()} : Args{});
  cluster.dir.write("accounts.txt", "1\n2\n3\n4\n5\n6\n");
  const auto acme = cluster.submit("export", {"--tenant", "acme", "--lines", "accounts.txt"});
  const auto globex = cluster.submit("export", {"--tenant", "globex", "4711", "4712", "4713"});
  must_work(cluster, {"limit", "export", "--each-tenant", "--concurrency", "2", "--rate", "10/s"});
  must_work(cluster, {"limit", "export", "--tenant", "acme", "--concurrency", "20"});
  must_work(cluster, {"limit", "export", "--tenant", "acme", "--clear"});
  must_work(cluster, {"pause", "export", "--tenant", "acme"});
  cluster.restart_producer(SIGKILL);

  Gate gate;
  cluster.start_shell_consumer("export", gate.pass() + "echo $DRAINQ_TENANT", {"-j", "8"});
  gate.wait_for_arrivals(2);
  const Json tenants = tenants_of(cluster, "export");
  CHECK((tenants.at(0).at("name") == "acme" && tenants.at(0).at("ready") == 6));
  CHECK((tenants.at(1).at("running") == 2 && tenants.at(1).at("ready") == 1));
  CHECK(cluster.show(1).at("blocked_by") == "tenant");
  CHECK(contains(cluster.drainq({"status", "--queue", "export"}).out, "paused"));

  gate.open();
  CHECK(cluster.wait_for_results(globex).at(2).at("output") == "globex\n");
  CHECK(cluster.results(acme).empty());
  must_work(cluster, {"resume", "export", "--tenant", "acme"});
  CHECK(cluster.wait_for_results(acme).size() == 6);
}

TEST_CASE("a snooze costs no attempt, and holds the tenant until it is resumed", "[tenants]") {
  Cluster cluster;
  cluster.start_producer();
  if (GENERATE(false, true)) {
    cluster.start_consumer({"export", "-j", "1", "--persistent", "--", "python3", "-uc", R"(
import json, os, sys
print('{"ready":true}')
for job in map(json.loads, sys.stdin):
    snooze = {"snooze": "30s", "scope": "tenant"}
    print(json.dumps({"id": job["id"], **({"output": "done\n"} if os.path.exists("open") else snooze)}))
)"});
  } else {
    cluster.start_consumer(
        {"export", "--", "sh", "-c",
         R"(test -e open || { echo "30s tenant" > "$DRAINQ_SNOOZE"; exit; }; echo done)"});
  }
  cluster.submit("export", {"--tenant", "acme", "--attempts", "1", "first"});
  REQUIRE(eventually([&] { return !cluster.show(1).at("runs").empty(); }));
  CHECK(cluster.show(1).at("runs").at(0).at("end") == "snoozed");
  CHECK(cluster.show(1).at("attempts") == 0);

  cluster.dir.write("open", "");
  const auto held = cluster.submit("export", {"--tenant", "acme", "second"});
  cluster.wait_for_results(cluster.submit("export", {"--tenant", "globex", "third"}));
  CHECK(cluster.show(2).at("blocked_by") == "tenant");
  must_work(cluster, {"resume", "export", "--tenant", "acme"});
  CHECK(cluster.wait_for_results(held).at(0).at("output") == "done\n");
  CHECK(cluster.show(1).at("blocked_by") == "delay");
}

TEST_CASE("a snoozed queue says so, and runs once it is resumed", "[tenants]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", R"([ "$1" = held ] || echo "1h queue" > "$DRAINQ_SNOOZE")");
  cluster.submit("q", {"first"});
  REQUIRE(eventually([&] { return cluster.queue("q").at("blocked_by") == "snooze"; }));
  const auto held = cluster.submit("q", {"held"});
  CHECK(cluster.show(2).at("blocked_by") == "snooze");
  CHECK(contains(cluster.drainq({"status"}).out, "Blocked: a handler has snoozed queue q"));
  must_work(cluster, {"resume", "q"});
  CHECK(cluster.wait_for_results(held).at(0).at("state") == "succeeded");
}

TEST_CASE("a snoozed job runs again, and one that cannot be read fails", "[tenants]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer(
      "q",
      R"(test -e "seen$DRAINQ_JOB_ID" && exit; touch "seen$DRAINQ_JOB_ID"; echo "$1" > "$DRAINQ_SNOOZE"; exit 1)");
  const auto results = cluster.wait_for_results(
      cluster.submit("q", {"--attempts", "1", "10ms", "10 ms queue\r", "soon"}));
  CHECK(results.at(0).at("state") == "succeeded");
  CHECK(results.at(1).at("state") == "succeeded");
  CHECK(contains(results.at(2).at("error").get<std::string>(), "cannot snooze"));
}

TEST_CASE("debounce, expiry and trace context work from the command line and from C++",
          "[tenants]") {
  Cluster cluster;
  cluster.start_producer();
  const std::string trace = "00-" + std::string(32, 'a') + "-" + std::string(16, 'b') + "-01";
  cluster.submit("reindex", {"--debounce", "doc-17", "--delay", "5s", "--max-delay", "1m",
                             "--traceparent", trace, "version 3"});
  client::Client client{{.connect = cluster.ports.address().text()}};
  const auto receipt = client.submit("reindex", "version 4", {.debounce = "doc-17"});
  CHECK((receipt.id == 1 && receipt.duplicates == 1));
  const auto expired = client.call("unserved", "x", {.expires = std::chrono::milliseconds{20}});
  CHECK((expired.state == client::State::cancelled && expired.error == "expired"));

  cluster.env["TRACEPARENT"] = "the consumer's own";
  cluster.start_shell_consumer("reindex", "echo $1 $TRACEPARENT");
  CHECK(client.wait(1).output == "version 4 " + trace + "\n");

  for (const Args& bad :
       {Args{"--traceparent", "00-1-2-3"}, Args{"--max-delay", "1s"},
        Args{"--debounce", "k", "--group", "g"}, Args{"--expires", "2026-13-01"}}) {
    CAPTURE(bad);
    CHECK(cluster.drainq(join({"submit", "q", "x"}, bad)).exit == 2);
  }
}

}  // namespace drainq::test
