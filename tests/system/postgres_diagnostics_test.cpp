// What the producer learns from PostgreSQL's own views, and how it does without them.
#include <chrono>
#include <csignal>
#include <optional>
#include <string>

#include "producer/store/postgres_connection.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/support/postgres.h"

namespace drainq::test {

TEST_CASE("status names an old transaction for as long as it lasts", "[status][postgres]") {
  const Postgres postgres;
  Cluster cluster;
  cluster.start_producer({"--store", postgres.url(), "--consumer-timeout", "3s"});
  cluster.submit("q", {"a"});
  std::optional<producer::PostgresConnection> dump;
  dump.emplace(postgres.url() + "?application_name=nightly", patience);
  dump->query("BEGIN ISOLATION LEVEL REPEATABLE READ");
  const std::string holder =
      "process " + std::to_string(dump->backend()) + ", user tester, application \"nightly\"";
  postgres.sql(
      "DO $$ BEGIN FOR i IN 1..1000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$");

  CHECK(eventually([&] { return contains(cluster.status().value("store_warning", ""), holder); }));
  CHECK(eventually([&] {
    const std::string text = cluster.drainq({"status"}).out;
    return text.starts_with("Warning: ") && contains(text, holder);
  }));

  dump.reset();
  CHECK(eventually([&] { return !cluster.status().contains("store_warning"); }));
  CHECK_FALSE(contains(cluster.drainq({"status"}).out, "Warning"));
}

TEST_CASE("a producer starts, works and restarts where PostgreSQL hides a view of its sessions",
          "[store][postgres]") {
  const std::string right = GENERATE(
      "SELECT ON pg_stat_activity", "SELECT ON pg_stat_progress_vacuum",
      "SELECT ON pg_prepared_xacts", "SELECT ON pg_replication_slots", "SELECT ON pg_locks",
      "EXECUTE ON FUNCTION pg_lock_status", "EXECUTE ON FUNCTION pg_stat_get_activity",
      "EXECUTE ON FUNCTION pg_terminate_backend");
  CAPTURE(right);
  const Postgres postgres;
  postgres.sql("CREATE ROLE plain LOGIN PASSWORD 'p'; GRANT CREATE ON DATABASE postgres TO plain");
  postgres.sql("REVOKE " + right + " FROM public");
  Cluster cluster;
  cluster.start_producer(
      {"--store", "postgresql://plain:p@" + postgres.address().text() + "/postgres"});
  cluster.submit("q", {"a", "--batch", "before"});
  CHECK_FALSE(contains(cluster.producer().err(), "permission denied"));

  cluster.restart_producer(SIGKILL);
  cluster.start_consumer({"q", "--echo"});
  CHECK(cluster.wait_for_results("before").at(0)["output"] == "a");
  CHECK_FALSE(contains(cluster.producer().err(), "permission denied"));
}

}  // namespace drainq::test
