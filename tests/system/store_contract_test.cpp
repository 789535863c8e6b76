// What every store must do, checked on SQLite and on PostgreSQL.
#include <algorithm>
#include <chrono>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "common/limits.h"
#include "producer/store/postgres_store.h"
#include "producer/store/sqlite_store.h"
#include "tests/support/catch.h"
#include "tests/support/postgres.h"
#include "tests/support/store_rows.h"

namespace drainq::producer {
namespace {

class ModelStore final : public StoreReader {
 public:
  std::vector<Row> scan(const Scan& scan) override {
    std::vector<Row> found;
    std::size_t bytes = 0;
    for (const auto& [key, value] : rows.at(index_of(scan.table))) {
      if (key < scan.from || (scan.to && key > *scan.to)) continue;
      found.push_back({key, scan.keys_only ? "" : *value, value->size()});
      bytes += value->size();
      if (found.size() >= scan.max_rows || bytes >= scan.max_bytes) break;
    }
    return found;
  }

  void commit(const Changes& changes) {
    for (std::size_t table = 0; table < tables.size(); ++table) {
      for (const auto& [key, value] : changes.at(table)) {
        rows.at(table).erase(key);
        if (value) rows.at(table)[key] = value;
      }
    }
  }

  Changes rows;
};

// Keys come from a small set, so that they collide, and it has the awkward ones.
class RandomOperations {
 public:
  Changes changes() {
    Changes changes;
    for (auto left = pick<int>({0, 1, 10, 200}); left > 0; --left) {
      const TableInfo& table = this->table();
      auto& value = changes.at(index_of(table.table))[key(table)];
      if (random_() % 3 == 0) continue;
      value.emplace(pick<std::size_t>({0, 1, 10, table.named ? 200U : 9000U}),
                    static_cast<char>(random_()));
    }
    return changes;
  }

  Scan scan() {
    const TableInfo& table = this->table();
    const Key from = key(table);
    return {table.table,
            from,
            pick<std::optional<Key>>({std::nullopt, from, key(table), Key{from.name, 3}}),
            pick<std::size_t>({1, 3, 1000}),
            pick<std::size_t>({1, 11, 9000, limits::mib}),
            random_() % 4 == 0};
  }

 private:
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  const TableInfo& table() { return tables.at(random_() % tables.size()); }

  Key key(const TableInfo& table) {
    const auto name = pick<std::string>({"", "a", {"a\0", 2}, "a\xff", "\x80", "B", "1", "';--"});
    const auto small = static_cast<std::int64_t>(random_() % 12) - 6;
    return {table.named ? name : "",
            pick<std::int64_t>({small, small, small << 40, lowest_number, highest_number})};
  }

  std::mt19937_64 random_{1};
};

bool same_rows(const std::vector<Row>& found, const std::vector<Row>& expected) {
  return std::ranges::equal(found, expected, [](const Row& a, const Row& b) {
    return a.key == b.key && a.value == b.value && a.size == b.size;
  });
}

bool scans_agree(StoreReader& store, ModelStore& model, const Scan& scan) {
  return same_rows(store.scan(scan), model.scan(scan));
}

// Each answer is whole, and one may be left out only after `max_bytes` of its table.
void check_many_scans(StoreReader& store, ModelStore& model, const std::vector<Scan>& scans,
                      std::size_t max_bytes) {
  const StoreReader::Answers answers = store.scan_many(scans, max_bytes);
  REQUIRE(answers.size() == scans.size());
  std::map<Table, std::size_t> bytes;
  for (std::size_t i = 0; i < scans.size(); ++i) {
    CAPTURE(i, max_bytes);
    if (const auto& rows = answers[i]) {
      REQUIRE(same_rows(*rows, model.scan(scans[i])));
      for (const Row& row : *rows) bytes[scans[i].table] += row.value.size();
    } else {
      REQUIRE(bytes[scans[i].table] >= max_bytes);
    }
  }
}

void check_random_operations(const StoreOpener& open, ModelStore& model) {
  RandomOperations random;
  for (int opening = 0; opening < 3; ++opening) {
    const auto store = open();
    const auto snapshot = store->snapshot();
    const Changes at_snapshot = model.rows;
    for (int turn = 0; turn < 40; ++turn) {
      const Changes changes = random.changes();
      store->commit(changes);
      model.commit(changes);
      store->keep_alive();
      for (int i = 0; i < 20; ++i) {
        CAPTURE(opening, turn, i);
        REQUIRE(scans_agree(*store, model, random.scan()));
      }
    }
    std::vector<Scan> scans;
    check_many_scans(*store, model, scans, 1);
    std::generate_n(std::back_inserter(scans), 1500, [&] { return random.scan(); });
    for (const std::size_t max_bytes : {1U, 500U, 30'000U, 1U << 30U}) {
      check_many_scans(*store, model, scans, max_bytes);
    }
    REQUIRE((test::all_rows(*snapshot) == at_snapshot));
    REQUIRE((test::all_rows(*store) == model.rows));
  }
}

void check_large_commits(Store& store, ModelStore& model) {
  Changes changes = test::one_row(100, std::string(17 * limits::mib, 'x'));
  for (std::int64_t i = 0; i < 3000; ++i) {
    changes.at(index_of(Table::payloads))[{{}, 101 + i}] = std::string(1000, 'y');
    changes.at(index_of(Table::ready))[{std::to_string(i), highest_number}] = "z";
  }
  changes.at(index_of(Table::idempotency_keys))[{std::string(2 * limits::key_bytes, 'k')}] = "";
  store.commit(changes);
  model.commit(changes);
  CHECK((test::all_rows(store) == model.rows));
  CHECK(scans_agree(store, model, {Table::payloads, {{}, 100}, {}, 5000}));
  CHECK(scans_agree(store, model, {Table::payloads, {{}, 101}, {}, 5000}));
  CHECK(scans_agree(store, model, {Table::ready, {}, {}, 1024}));

  std::vector<Scan> lookups;
  for (std::int64_t i = 101; i < 3101; ++i) {
    lookups.push_back({Table::payloads, {{}, i}, Key{{}, i}});
  }
  const auto answered = [&] {
    return std::ranges::count_if(store.scan_many(lookups, 10'000),
                                 [](const auto& rows) { return rows.has_value(); });
  };
  CHECK(answered() == 10);
  for (Scan& lookup : lookups) lookup.keys_only = true;
  CHECK(answered() == 3000);

  // Neighbours in bulk: runs that are replaced, erased, new and left alone.
  changes = {};
  auto& payloads = changes.at(index_of(Table::payloads));
  for (std::int64_t i = 101; i < 4000; ++i) {
    if (i % 7 == 0) continue;
    payloads[{{}, i}] = i % 11 < 3 ? std::nullopt : std::optional{std::string(1000, 'z')};
  }
  for (const bool with_extremes : {false, true}) {
    if (with_extremes) payloads[{{}, lowest_number}] = payloads[{{}, highest_number}] = "end";
    store.commit(changes);
    model.commit(changes);
    CHECK((test::all_rows(store) == model.rows));
  }
}

void check_store_contract(const StoreOpener& open) {
  ModelStore model;
  check_random_operations(open, model);
  check_large_commits(*open(), model);
}

}  // namespace

TEST_CASE("the SQLite store and its snapshots agree with a model", "[store]") {
  const test::TempDir dir;
  check_store_contract(sqlite_opener(dir / "data"));
}

TEST_CASE("the PostgreSQL store and its snapshots agree with a model", "[store][postgres]") {
  const test::Postgres postgres;
  const StoreOpener open = postgres_opener(postgres.url(), test::patience);
  check_store_contract([&] { return test::open_when_possible(open); });
}

}  // namespace drainq::producer
