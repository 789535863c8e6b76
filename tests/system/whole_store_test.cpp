// One store with every feature in use (see tests/fixtures/make-store), in each place it can live.
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "common/exit_code.h"
#include "producer/store/sqlite_connection.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/support/postgres.h"

namespace drainq::test {
namespace {

enum class Came : std::uint8_t { in_place, from_backup };

// The same jobs: once in the tables, and once still in the journal.
Came restore_format_1(const Cluster& cluster) {
  const Came came = GENERATE(Came::from_backup, Came::in_place);
  const char* const fixture = came == Came::from_backup ? "format-1.db" : "format-1-journal.db";
  std::filesystem::create_directory(cluster.dir / "data");
  cluster.dir.write("data/drainq.db", read_file(source_dir() / "tests/fixtures" / fixture));
  if (came == Came::in_place) {  // As a producer of that release left it.
    producer::SqliteConnection{cluster.dir / "data/drainq.db", "unix"}.execute(
        "PRAGMA journal_mode = WAL");
  }
  return came;
}

void check_stored_jobs(Cluster& cluster) {
  std::vector<std::string> states;
  for (const Json& job : json_lines(cluster.drainq({"list", "--json"}).out)) {
    states.push_back(job["state"]);
  }
  CHECK(states == Args{"succeeded", "succeeded", "failed", "cancelled", "waiting", "waiting",
                       "waiting", "waiting", "waiting", "waiting", "running"});
  CHECK(cluster.drainq({"results", "mixed"}).out == "did second\n");
  const Json failed = cluster.show(3);
  CHECK(failed["payload"] == "bad");
  CHECK(failed["exit_code"] == 7);
  CHECK(failed["stderr"] == "broken\n");
  CHECK(failed["runs"].size() == 2);
  CHECK(cluster.show(5)["due_at"].get<std::string>().starts_with("2120-01-01"));
  CHECK(cluster.show(11)["consumer"] == "holder");
  const Json held = cluster.queue("held");
  CHECK(held["blocked_by"] == "paused");
  CHECK(held["concurrency"] == 1);
  CHECK(held["rate"] == 100);
  CHECK(cluster.submit("done", {"other", "--idempotency-key", "key"}) == "keyed");
}

void run_stored_jobs(Cluster& cluster) {
  const auto output_of = [&](const char* batch) {
    return cluster.drainq({"results", batch, "--wait"}).out;
  };
  cluster.start_shell_consumer("held", "echo $1 >> order", {"-j", "3"});
  cluster.start_shell_consumer("long", "cat $DRAINQ_CHECKPOINT");
  cluster.start_consumer({"leased", "--echo"});
  cluster.start_consumer({"done", "--echo"});
  cluster.drainq({"resume", "held"});
  cluster.drainq({"retry", "--batch", "mixed"});

  cluster.wait_for_results("grouped");
  CHECK(cluster.dir.lines("order") == Args{"urgent", "g1", "g2", "g3"});
  CHECK(output_of("checkpointed") == "halfway");
  CHECK(output_of("leased") == "again");
  CHECK(output_of("mixed") == "did second\nbad");
}

void check_whole_store(Cluster& cluster, const Args& store, Came came) {
  // The fixture's finished batches must not expire as it ages.
  cluster.env["DRAINQ_KEEP"] = "36500d";
  cluster.start_producer(join(store, {"--consumer-timeout", "10m"}));
  check_stored_jobs(cluster);
  CHECK(cluster.producer().stop() == exit_code::done);
  // Now the lease's holder is given up on.
  cluster.start_producer(join(store, {"--consumer-timeout", "3s"}));
  run_stored_jobs(cluster);
  const std::uint64_t id = cluster.wait_for_results(cluster.submit("done", {"new"})).at(0)["id"];
  CAPTURE(id);
  CHECK((came == Came::in_place ? id == 12 : id > 1'000'000'000'000'000));
}

}  // namespace

TEST_CASE("a store of format 1 opens whole, and its waiting jobs run", "[storage]") {
  Cluster cluster;
  check_whole_store(cluster, {}, restore_format_1(cluster));
}

TEST_CASE("migrate moves a store to PostgreSQL whole, with its ids", "[storage][postgres]") {
  const Postgres postgres;
  Cluster cluster;
  const Came came = restore_format_1(cluster);
  REQUIRE(cluster.drainq({"migrate", "--from", "data", "--to", postgres.url()}).exit == 0);
  check_whole_store(cluster, {"--store", postgres.url()}, came);

  cluster.env["DRAINQ_KEEP"] = "1ms";
  cluster.restart_producer();
  CHECK(eventually([&] { return json_lines(cluster.drainq({"list", "--json"}).out).size() == 1; }));
  cluster.restart_producer();  // Which moves the journal into the tables.
  CHECK(eventually([&] { return postgres.sql("SELECT count(*) FROM drainq.batches") == "1"; }));
  CHECK(cluster.show(5)["payload"] == "someday");
}

TEST_CASE("every feature works on PostgreSQL, and its backup is a SQLite store",
          "[storage][postgres]") {
  const Postgres postgres;
  Cluster live;
  Cluster restored;
  live.start_producer({"--store", postgres.url()});
  std::filesystem::create_directory(restored.dir / "data");
  auto& script =
      live.start({source_dir() / "tests/fixtures/make-store", restored.dir / "data/drainq.db"});
  REQUIRE(script.wait() == 0);
  check_whole_store(restored, {}, Came::from_backup);
}

TEST_CASE("migrate refuses stores that are in use or not empty, and half a copy is never served",
          "[storage][postgres]") {
  const Postgres postgres;
  Cluster cluster;
  const auto refusal = [&] {
    const auto finished = cluster.drainq({"migrate", "--from", "data", "--to", postgres.url()});
    CHECK(finished.exit != exit_code::done);
    CHECK_FALSE(contains(finished.err, Postgres::password));
    return finished.err;
  };
  CHECK(contains(refusal(), "cannot find drainq.db"));
  cluster.start_producer();
  cluster.submit("q", {"a"});
  cluster.restart_producer();  // Which moves the journal into the tables.
  CHECK(cluster.queue("q")["waiting"] == 1);
  CHECK(contains(refusal(), "in use"));
  cluster.producer().stop();

  cluster.start_producer({"--store", postgres.url()});
  cluster.submit("q", {"b"});
  CHECK(contains(refusal(), "stop it first"));
  cluster.producer().stop();
  CHECK(eventually([&] { return contains(refusal(), "already has a drainq store"); }));

  // An empty store on which the copy fails near its end.
  postgres.sql(
      "DO $$ DECLARE t text; BEGIN FOR t IN SELECT tablename FROM pg_tables "
      "WHERE schemaname = 'drainq' AND tablename <> 'store' LOOP "
      "EXECUTE 'DELETE FROM drainq.' || t; END LOOP; END $$;"
      "ALTER TABLE drainq.lists ADD CONSTRAINT interruption CHECK (false)");
  CHECK(eventually([&] { return contains(refusal(), "interruption"); }));
  auto& served = cluster.start(
      {"drainq", "serve", "--store", postgres.url(), "--listen", cluster.ports.address().text()});
  CHECK(served.wait() == exit_code::unavailable);
  CHECK(contains(served.err(), "meta is missing"));
}

TEST_CASE("a password is never logged, and libpq's variables work", "[storage][postgres]") {
  const Postgres postgres;
  Cluster cluster;
  cluster.env["DRAINQ_LOG_LEVEL"] = "trace";
  const std::string server = postgres.address().text() + "/postgres";
  auto& denied = cluster.start_producer({"--store", "postgresql://tester:hunter2@" + server});
  denied.wait_for_log("password authentication failed");
  CHECK_FALSE(contains(cluster.status().dump(), "hunter2"));
  CHECK(denied.stop() == exit_code::done);
  CHECK_FALSE(contains(denied.err(), "hunter2"));

  // A URL in the wrong place.
  const auto misplaced =
      cluster.drainq({"serve", "--listen", cluster.ports.address().text(), postgres.url()});
  CHECK(misplaced.exit == exit_code::usage);
  CHECK_FALSE(contains(misplaced.err, Postgres::password));

  cluster.env["PGUSER"] = "tester";
  cluster.env["PGPASSWORD"] = Postgres::password;
  cluster.start_producer({"--store", "postgresql://" + server});
  cluster.submit("q", {"a"});
  CHECK(cluster.queue("q")["waiting"] == 1);
}

}  // namespace drainq::test
