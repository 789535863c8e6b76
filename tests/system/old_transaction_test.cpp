// The PostgreSQL store beside a transaction that stays open, as pg_dump's does.
#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/ledger.h"
#include "producer/store/postgres_connection.h"
#include "producer/store/postgres_store.h"
#include "tests/support/catch.h"
#include "tests/support/eventually.h"
#include "tests/support/postgres.h"

namespace drainq::producer {

TEST_CASE("an old transaction is named, and no key of the journal is reused while it lasts",
          "[store][postgres]") {
  const test::Postgres postgres;
  // It may not see what other roles' sessions do.
  postgres.sql("CREATE ROLE plain LOGIN PASSWORD 'p'; GRANT CREATE ON DATABASE postgres TO plain");
  const auto store = open_postgres(
      "postgresql://plain:p@" + postgres.address().text() + "/postgres", std::chrono::seconds{3});
  std::optional<PostgresConnection> dump;
  dump.emplace(postgres.url() + "?application_name=nightly", std::chrono::seconds{10});
  dump->query("BEGIN ISOLATION LEVEL REPEATABLE READ");
  dump->query("SELECT 1");
  postgres.sql(
      "DO $$ BEGIN FOR i IN 1..1000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$");
  const auto warning = [&] {
    store->keep_alive();
    return store->warning();
  };
  REQUIRE(test::eventually([&] { return !warning().empty(); }));
  CHECK(test::contains(warning(), "user tester, application \"nightly\""));

  const Sizes sizes{.journal_bytes = 200};
  Ledger ledger{*store, sizes};
  std::set<std::int64_t> keys;
  for (std::uint64_t job = 1; job <= 20; ++job) {
    ledger.put(Table::failures, numbered(job), stored::Mark{});
    ledger.commit();
    const auto journal = store->scan({.table = Table::meta, .max_rows = 20});
    if (!journal.empty()) CHECK(keys.insert(journal.back().key.number).second);
    CHECK(Ledger{*store, sizes}.scan({.table = Table::failures, .max_rows = 20}).size() == job);
  }
  CHECK(keys.size() > 10);

  dump.reset();
  CHECK(test::eventually([&] { return warning().empty(); }));
}

}  // namespace drainq::producer
