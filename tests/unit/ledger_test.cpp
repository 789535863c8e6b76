#include "producer/core/ledger/ledger.h"

#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "ledger/records.pb.h"
#include "producer/core/ledger/keys.h"
#include "producer/store/sqlite_store.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/remote_store.h"

namespace drainq::producer {

TEST_CASE("a ledger's scans see its changes, and a reopened one's see those committed",
          "[ledger]") {
  const test::TempDir folder;
  const auto sqlite = open_sqlite(folder.path() / "ledger.db");
  const Sizes sizes{.journal_bytes = GENERATE(as<std::size_t>{}, 0, 2000, limits::journal_bytes),
                    .cached_table_bytes = 5000};
  test::RemoteStore remote{*sqlite};
  Store* store = GENERATE(false, true) ? &remote : sqlite.get();
  std::optional<Ledger> ledger{std::in_place, *store, sizes};
  std::map<Key, std::int64_t> model;
  auto committed = model;
  std::mt19937_64 random{7};
  const auto any_key = [&] {
    return named(std::string(1, static_cast<char>('a' + (random() % 3))), random() % 30);
  };

  for (std::int64_t step = 1; step <= 5000; ++step) {
    if (const Key key = any_key(); random() % 2 == 0) {
      stored::Reference record;
      record.set_number(step);
      ledger->put(Table::ready, key, record);
      model[key] = step;
    } else {
      ledger->erase(Table::ready, key);
      model.erase(key);
    }
    if (random() % 10 == 0) {
      ledger->commit();
      committed = model;
    }
    if (random() % 100 == 0) {
      ledger.emplace(*store, sizes);
      model = committed;
    }

    Scan scan{.table = Table::ready, .from = any_key(), .max_rows = 1 + (random() % 8)};
    if (random() % 4 != 0) scan.to = random() % 4 == 0 ? scan.from : any_key();
    if (random() % 3 == 0) ledger->read_ahead({scan, exactly(Table::ready, any_key())});
    std::vector<std::int64_t> expected;
    for (auto row = model.lower_bound(scan.from);
         row != model.end() && (!scan.to || row->first <= *scan.to) &&
         expected.size() < scan.max_rows;
         ++row) {
      expected.push_back(row->second);
    }
    std::vector<std::int64_t> found;
    for (const Row& row : ledger->scan(scan)) {
      found.push_back(Ledger::read<stored::Reference>(row).number());
    }
    REQUIRE(found == expected);
  }
}

TEST_CASE("a scan passes any number of large rows that were just erased", "[ledger]") {
  const test::TempDir folder;
  const auto store = open_sqlite(folder.path() / "ledger.db");
  Ledger ledger{*store, {}};
  for (std::uint64_t job = 1; job <= 100; ++job) {
    ledger.put_bytes(Table::payloads, numbered(job), std::string(100, 'x'));
  }
  ledger.commit();
  for (std::uint64_t job = 1; job <= 100; ++job) ledger.erase(Table::payloads, numbered(job));
  CHECK(ledger.scan({.table = Table::payloads, .max_bytes = 50}).empty());
}

TEST_CASE("a row that was altered, cut or moved to another key is refused", "[ledger]") {
  const test::TempDir folder;
  const auto store = open_sqlite(folder.path() / "ledger.db");
  Ledger ledger{*store, Sizes{}};
  stored::Checkpoint record;
  record.set_bytes("step 41");
  ledger.put(Table::checkpoints, numbered(1), record);
  ledger.commit();
  Row row = ledger.first(Table::checkpoints, numbered(1)).value();
  REQUIRE(Ledger::read<stored::Checkpoint>(row).bytes() == "step 41");

  SECTION("altered") { row.value[row.value.find('4')] = '5'; }
  SECTION("cut") { row.value.resize(3); }
  SECTION("moved") { row.key = numbered(2); }
  SECTION("renamed") { row.key.name = "x"; }
  CHECK_THROWS_AS(Ledger::read<stored::Checkpoint>(row), StoreRefused);
}

TEST_CASE("a journal with an entry missing is refused", "[ledger]") {
  const test::TempDir folder;
  const auto store = open_sqlite(folder.path() / "ledger.db");
  Ledger ledger{*store, Sizes{}};
  for (std::uint64_t job = 1; job <= 4; ++job) {
    ledger.put(Table::failures, numbered(job), stored::Mark{});
    ledger.commit();
  }
  REQUIRE(store->scan({.table = Table::meta, .max_rows = 10}).size() == 3);

  Changes damage;
  damage[index_of(Table::meta)][numbered(2)] = std::nullopt;
  store->commit(damage);
  CHECK_THROWS_AS(Ledger(*store, Sizes{}), StoreRefused);
}

}  // namespace drainq::producer
