#include "producer/core/ledger/names.h"

#include <map>
#include <optional>
#include <random>
#include <string>

#include "tests/support/catch.h"
#include "tests/support/fake_disk.h"

namespace drainq::producer {

TEST_CASE("the index of names is exact after every restart, and its log stays short", "[ledger]") {
  const test::FakeDisk disk;
  const auto store = disk.opener()();
  const unsigned bits = GENERATE(5U, 60U);
  const Sizes sizes{
      .step_jobs = 1, .name_bits = bits, .name_shard_bits = 2, .name_shard_entries = 16};
  Ledger ledger{*store, sizes};
  const Meta meta{ledger, {}, 1};
  std::optional<Names> names{std::in_place, ledger, meta};
  std::map<std::string, std::int64_t> model;
  std::mt19937_64 random{5};

  for (std::int64_t number = 1; number <= 3000; ++number) {
    const std::string name = std::to_string(random() % 100);
    const Names::Hash hash = names->hash(Names::Kind::batch, {}, name);
    const auto known = model.find(name);
    const std::int64_t found = names->find(hash, [&](std::int64_t candidate) {
      REQUIRE(std::ranges::count(model, candidate, &decltype(model)::value_type::second) == 1);
      return known != model.end() && candidate == known->second;
    });
    REQUIRE(found == (known != model.end() ? known->second : 0));
    if (found != 0) {
      names->remove(hash, found);
      model.erase(known);
    } else {
      names->add(hash, model[name] = number % 2 == 0 ? number : -number);
    }
    if (random() % 3 != 0) continue;
    if (random() % 2 == 0) names->build_filters();
    names->flush();
    ledger.commit();
    if (random() % 40 == 0) names.emplace(ledger, meta);
    REQUIRE(ledger.scan({.table = Table::name_log, .max_rows = 1000}).size() < 100);
  }
}

TEST_CASE("few new names cost a read, as the table grows, after a start, and once names have gone",
          "[ledger]") {
  const test::FakeDisk disk;
  const auto store = disk.opener()();
  Ledger ledger{*store, {.step_jobs = 400, .name_shard_bits = 3, .name_shard_entries = 16}};
  const Meta meta{ledger, {}, 1};
  std::optional<Names> names{std::in_place, ledger, meta};
  const auto hash = [&](std::int64_t number) {
    return names->hash(Names::Kind::batch, {}, std::to_string(number));
  };
  const auto change = [&](auto how, std::int64_t first, std::int64_t last) {
    for (std::int64_t number = first; number <= last; ++number) {
      ((*names).*how)(hash(number), number);
      if (number % 50 != 0) continue;
      names->build_filters();
      names->flush();
      ledger.commit();
    }
  };
  const auto reads_for = [&](std::int64_t first, std::int64_t last, bool present) {
    int reads = 0;
    int wrong = 0;
    for (std::int64_t number = first; number <= last; ++number) {
      const std::size_t before = ledger.work();
      if (names->find(hash(number), [](auto) { return true; }) != (present ? number : 0)) ++wrong;
      if (ledger.work() > before) ++reads;
    }
    CHECK(wrong == 0);
    return reads;
  };

  change(&Names::add, 1, 2000);
  CHECK(reads_for(-1000, -1, false) < 50);
  reads_for(1, 2000, true);

  names.emplace(ledger, meta);
  CHECK(reads_for(-1000, -1, false) == 1000);
  while (names->building_filters()) names->build_filters();
  CHECK(reads_for(-1000, -1, false) < 50);
  reads_for(1, 2000, true);

  change(&Names::remove, 1, 2000);
  change(&Names::add, 2001, 5000);
  CHECK(reads_for(1, 1000, false) < 50);
  reads_for(2001, 5000, true);
}

}  // namespace drainq::producer
