#include "producer/store/postgres_store.h"

#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <chrono>
#include <future>
#include <string>

#include "producer/store/postgres_connection.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/support/postgres.h"
#include "tests/support/store_rows.h"

namespace drainq::producer {

using test::all_rows;
using test::contains;
using test::message_of;
using test::one_row;
using test::open_when_possible;

TEST_CASE("one producer at a time can commit to PostgreSQL", "[store][postgres]") {
  const test::Postgres postgres;
  const StoreOpener first = postgres_opener(postgres.url(), test::patience);
  const StoreOpener second = postgres_opener(postgres.url(), test::patience);
  auto active = open_when_possible(first);
  active->commit(one_row(1, "first"));
  CHECK(test::eventually([&] { return !message_of<StoreTaken>(second).empty(); }));

  // The epoch fences even a producer whose session, and so its lock, lives on.
  postgres.sql("UPDATE drainq.store SET epoch = epoch + 1");
  CHECK_THROWS_AS(active->commit(one_row(2, "deposed")), StoreTaken);
  active.reset();
  active = open_when_possible(second);
  CHECK((all_rows(*active) == one_row(1, "first")));

  postgres.sql("UPDATE drainq.store SET epoch = epoch + 1");
  CHECK_THROWS_AS(active->keep_alive(), StoreTaken);
}

TEST_CASE("a producer that freezes loses PostgreSQL, also halfway through a commit",
          "[store][postgres]") {
  const test::Postgres postgres;
  const auto frozen = open_when_possible(postgres_opener(postgres.url(), std::chrono::seconds{2}));
  open_when_possible(postgres_opener(postgres.url(), test::patience));
  CHECK_THROWS_AS(frozen->commit(one_row(1, "late")), StoreError);

  // None of the server's timeouts runs between the statements of a pipeline.
  PostgresConnection halfway{postgres.url(), test::patience};
  halfway.query("SELECT pg_advisory_lock(x'64726e71'::bigint)");
  halfway.send("INSERT INTO drainq.payloads VALUES ('', 2, 'late')");
  halfway.flush();
  const auto next = open_when_possible(postgres_opener(postgres.url(), std::chrono::seconds{3}));
  CHECK((all_rows(*next) == Changes{}));
  CHECK_THROWS_AS(halfway.finish(), StoreError);
}

TEST_CASE("a table is emptied at once, unless a reader would notice", "[store][postgres]") {
  const test::Postgres postgres;
  const StoreOpener open = postgres_opener(postgres.url(), test::patience);
  open_when_possible(open)->commit(one_row(1, "old"));
  PostgresConnection reader{postgres.url(), test::patience};
  // The first has only a snapshot from before the opening, and the second only a lock.
  const bool has_snapshot = GENERATE(true, false);
  reader.query(has_snapshot ? "BEGIN ISOLATION LEVEL REPEATABLE READ" : "BEGIN");
  reader.script(has_snapshot ? "SELECT 1" : "LOCK drainq.payloads IN ACCESS SHARE MODE");
  const auto store = open_when_possible(open);
  store->try_to_empty(Table::payloads);
  CHECK((all_rows(*store) == one_row(1, "old")));

  reader.query("COMMIT");
  store->try_to_empty(Table::payloads);
  CHECK((all_rows(*store) == Changes{}));
}

TEST_CASE("a commit that hangs gives up, and cannot land after the store is reopened",
          "[store][postgres]") {
  const test::Postgres postgres;
  const StoreOpener open = postgres_opener(postgres.url(), std::chrono::seconds{3});
  auto store = open_when_possible(open);
  PostgresConnection blocker{postgres.url(), test::patience};
  blocker.query("BEGIN");
  blocker.query("LOCK drainq.payloads IN SHARE MODE");
  CHECK(contains(message_of<StoreError>([&] { store->commit(one_row(1, "late")); }), "silent"));
  store.reset();
  store = open_when_possible(open);

  blocker.query("COMMIT");
  // The lock queues behind the abandoned commit, if that is still there.
  CHECK(postgres.sql("LOCK drainq.payloads; SELECT count(*) FROM drainq.payloads") == "0");
}

TEST_CASE("opening does not wait for a server that never answers", "[store]") {
  const test::Ports ports;
  const Descriptor mute = test::listen_on(ports.address());
  const StoreOpener open =
      postgres_opener("postgresql://" + ports.address().text(), test::patience);
  CHECK(contains(message_of<StoreError>(open), "has not answered"));
}

TEST_CASE("opening does not wait for a takeover that hangs", "[store][postgres]") {
  const test::Postgres postgres;
  const StoreOpener open = postgres_opener(postgres.url(), test::patience);
  open_when_possible(open);
  PostgresConnection blocker{postgres.url(), test::patience};
  blocker.query("BEGIN");
  blocker.query("LOCK drainq.store");
  CHECK(contains(message_of<StoreError>(open), "has not answered"));
  blocker.query("COMMIT");
  CHECK_NOTHROW(open_when_possible(open));
}

TEST_CASE("while a synchronous replica is away, a lone producer says so and is no standby",
          "[store][postgres]") {
  test::Postgres postgres;
  const auto opener = [&] { return postgres_opener(postgres.url(), std::chrono::seconds{3}); };
  const auto blames_replica = [](const StoreOpener& open) {
    return contains(message_of<StoreError>(open), "synchronous replica");
  };
  open_when_possible(postgres_opener(postgres.url(), test::patience));
  postgres.sql("ALTER SYSTEM SET synchronous_standby_names = 'away'");
  postgres.stop();
  postgres.start();
  {
    const StoreOpener open = opener();
    const std::string epoch = postgres.sql("SELECT epoch FROM drainq.store");
    REQUIRE(test::eventually([&] { return blames_replica(open); }));
    // The commit of the first try shows once the next one has ended its session.
    CHECK(test::eventually([&] {
      REQUIRE_FALSE(contains(message_of<StoreError>(open), "another producer"));
      return postgres.sql("SELECT epoch FROM drainq.store") != epoch;
    }));
  }

  // A restart does not know the session that it left hanging.
  const StoreOpener restarted = opener();
  CHECK(test::eventually([&] { return blames_replica(restarted); }));
  postgres.sql("ALTER SYSTEM RESET synchronous_standby_names");
  postgres.sql("SELECT pg_reload_conf()");
  CHECK_NOTHROW(open_when_possible(restarted));
}

TEST_CASE("a commit is durable though synchronous_commit is turned off under the producer",
          "[store][postgres]") {
  test::Postgres postgres;
  postgres.sql("ALTER SYSTEM SET wal_writer_delay = '10s'");
  postgres.reload("synchronous_commit", "on");
  const StoreOpener open = postgres_opener(postgres.url(), test::patience);
  auto store = open_when_possible(open);
  postgres.reload("synchronous_commit", "off");
  for (int i = 1; i <= 50; ++i) store->commit(one_row(1, std::to_string(i)));
  postgres.stop();
  store.reset();
  postgres.start();
  CHECK((all_rows(*open_when_possible(open)) == one_row(1, "50")));
}

TEST_CASE("a commit whose wait for the replica is cancelled is not confirmed",
          "[store][postgres]") {
  const test::Postgres postgres;
  postgres.reload("client_min_messages", "error");
  const auto store = open_when_possible(postgres_opener(postgres.url(), test::patience));
  postgres.reload("synchronous_standby_names", "away");
  // Commits go through until the server's checkpointer has seen the setting.
  auto failure = std::async(std::launch::async, [&] {
    return message_of<StoreError>([&] {
      return test::eventually([&] {
        store->commit(one_row(1, "only here"));
        return false;
      });
    });
  });
  CHECK(test::eventually([&] {
    return postgres.sql(
               "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = "
               "'SyncRep'") == "t";
  }));
  CHECK(contains(failure.get(), "replica was cancelled"));
}

TEST_CASE("a schema of format 1 is upgraded whole or not at all", "[store][postgres]") {
  const test::Postgres postgres;
  const StoreOpener open = postgres_opener(postgres.url(), test::patience);
  open_when_possible(open)->commit(one_row(1, "kept"));
  std::string downgrade = "UPDATE drainq.store SET format = 1;";
  for (const TableInfo& table : tables) {
    if (!required_in(1, table.table))
      downgrade += "DROP TABLE drainq." + std::string{table.name} + ";";
  }
  const auto state = [&] {
    return postgres.sql("SELECT format, to_regclass('drainq.states') FROM drainq.store");
  };
  // It fails at its last step.
  postgres.sql(downgrade + "ALTER TABLE drainq.store ADD CONSTRAINT stuck CHECK (format = 1)");
  CHECK(test::eventually([&] { return contains(message_of<StoreError>(open), "stuck"); }));
  CHECK(state() == "1|");

  postgres.sql("ALTER TABLE drainq.store DROP CONSTRAINT stuck");
  CHECK((all_rows(*open_when_possible(open)) == one_row(1, "kept")));
  CHECK(state() == "3|drainq.states");
}

TEST_CASE("a snapshot goes straight to the server that has the store", "[store][postgres]") {
  const test::Postgres postgres;
  const test::Ports first;
  std::string url = postgres.url();
  url.insert(url.find('@') + 1, first.address().text() + ",");
  const auto store = open_when_possible(postgres_opener(url, test::patience));
  store->commit(one_row(1, "kept"));

  const Descriptor mute = test::listen_on(first.address());
  CHECK((all_rows(*store->snapshot()) == one_row(1, "kept")));
  pollfd arrivals{mute.get(), POLLIN, 0};
  CHECK(::poll(&arrivals, 1, 0) == 0);
}

TEST_CASE("PgBouncer is refused in transaction mode, and works in session mode",
          "[store][postgres]") {
  const test::Postgres postgres;
  const test::TempDir dir;
  const test::Ports ports;
  const std::string mode = GENERATE("transaction", "session");
  dir.write("pgbouncer.ini",
            fmt::format("[databases]\npostgres = host={} port={} user=tester password={}\n"
                        "[pgbouncer]\nlisten_addr = {}\nlisten_port = {}\nunix_socket_dir =\n"
                        "auth_type = any\npool_mode = {}\n{}",
                        postgres.address().host, postgres.address().port, test::Postgres::password,
                        ports.address().host, ports.address().port, mode,
                        ::geteuid() == 0 ? "user = postgres\n" : ""));
  test::Process pooler{{"/usr/sbin/pgbouncer", dir / "pgbouncer.ini"}, {}};
  pooler.wait_for_log("process up");

  const std::string url = postgres.url(ports.address());
  if (mode == "session") {
    const auto store = open_postgres(url, test::patience);
    store->commit(one_row(1, "kept"));
    CHECK((all_rows(*store->snapshot()) == one_row(1, "kept")));
  } else {
    CHECK(contains(message_of<StoreRefused>([&] { open_postgres(url, test::patience); }),
                   "PgBouncer in transaction mode"));
    CHECK(PostgresConnection{url, test::patience}.query("SHOW enable_sort").bytes(0, 0) == "on");
  }
}

TEST_CASE("connect_timeout in a service file is kept", "[store]") {
  test::Cluster cluster;
  const test::Ports ports;
  const Descriptor mute = test::listen_on(ports.address());
  // libpq objects to the value only if it is the one in force.
  cluster.env["PGSERVICEFILE"] = cluster.dir.write("services", "[jobs]\nconnect_timeout=soon\n");
  const std::string url = "postgresql://" + ports.address().text() + "/db?service=jobs";
  CHECK_NOTHROW(cluster.start_producer({"--store", url}).wait_for_log("\"soon\""));
}

TEST_CASE("a newer, damaged or foreign schema is refused and left as it is", "[store][postgres]") {
  const test::Postgres postgres;
  const StoreOpener open = postgres_opener(postgres.url(), test::patience);
  const auto refusal = [&] { return message_of<StoreRefused>([&] { open_when_possible(open); }); };
  CHECK(refusal().empty());

  postgres.sql("UPDATE drainq.store SET format = 4");
  CHECK(contains(refusal(), "has format 4"));
  postgres.sql("UPDATE drainq.store SET format = 2; DROP TABLE drainq.receipts");
  CHECK(contains(refusal(), "damaged"));
  postgres.sql("UPDATE drainq.store SET format = 1; DROP TABLE drainq.outcomes");
  CHECK(contains(refusal(), "damaged"));
  CHECK(postgres.sql("SELECT epoch FROM drainq.store") == "1");

  postgres.sql("DROP SCHEMA drainq CASCADE; CREATE SCHEMA drainq; CREATE TABLE drainq.mine ()");
  CHECK(contains(refusal(), "not drainq's"));
  CHECK(postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'drainq'") == "mine");

  // An empty schema is all that a role needs.
  postgres.sql(
      "DROP TABLE drainq.mine; CREATE ROLE plain LOGIN PASSWORD 'plain';"
      "ALTER SCHEMA drainq OWNER TO plain");
  CHECK_NOTHROW(open_when_possible(
      postgres_opener(postgres.url() + "?user=plain&password=plain", test::patience)));
}

TEST_CASE("a malformed PostgreSQL URL is refused without showing any of it", "[store]") {
  const std::string url =
      GENERATE("postgresql://me:hunter%zz@127.0.0.1/db", "postgresql://me:a@hunter@127.0.0.1/db",
               "postgresql://me:12/hunter@127.0.0.1/db", "postgresql://me:hunter/db",
               "postgresql://me:hunter@[::1/db", "postgresql://127.0.0.1/db?password=a&hunter",
               "postgresql://127.0.0.1:1?user=me&password=a@hunter",
               "mysql://me:hunter@127.0.0.1/db", "password=hunter");
  const auto message = message_of<UsageError>([&] { postgres_opener(url, test::patience); });
  CHECK(contains(message, "malformed"));
  CHECK_FALSE(contains(message, "hunter"));
}

}  // namespace drainq::producer
