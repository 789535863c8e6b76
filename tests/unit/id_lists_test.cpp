#include "producer/core/ledger/id_lists.h"

#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "producer/core/jobs/ages.h"
#include "producer/core/ledger/keys.h"
#include "tests/support/catch.h"
#include "tests/support/fake_disk.h"

namespace drainq::producer {

TEST_CASE("stored lists keep their ids in order through changes at any place", "[ledger]") {
  const test::FakeDisk disk;
  const auto store = disk.opener()();
  Ledger ledger{*store, {.page_runs = GENERATE(as<std::size_t>{}, 1, 4), .cached_records = 1}};
  IdLists lists{ledger};
  std::map<std::string, std::set<JobId>> model;
  std::mt19937_64 random{3};

  for (int step = 0; step < 6000; ++step) {
    const std::string name(1, static_cast<char>('a' + (random() % 3)));
    std::set<JobId>& ids = model[name];
    const bool growing = step % 2000 < 1000;
    const JobId id = growing || ids.empty() ? 1 + (random() % 400)
                                            : *std::next(ids.begin(), random() % ids.size());
    ids.insert(id).second ? lists.insert(lists.get(name), id)
                          : (ids.erase(id), lists.remove(lists.get(name), id));
    if (random() % 20 == 0) {
      lists.flush();
      ledger.commit();
    }
    if (random() % 30 != 0) continue;
    std::vector<JobId> expected{ids.begin(), ids.end()};
    expected.resize(std::min<std::size_t>(expected.size(), 1 + (random() % 40)));
    std::vector<JobId> found;
    lists.peek(lists.get(name), found, std::max<std::size_t>(expected.size(), 1));
    REQUIRE(found == expected);
    REQUIRE(lists.get(name).size() == ids.size());
  }

  for (const auto& [name, ids] : model) {
    for (const JobId id : ids) lists.remove(lists.get(name), id);
  }
  CHECK(lists.first("a", "z") == nullptr);
  lists.flush();
  CHECK(ledger.scan({.table = Table::list_pages}).empty());
}

TEST_CASE("the longest wait is never told too short, and hardly too long", "[ledger]") {
  Ages ages;
  constexpr std::int64_t backlog = 2000;
  for (std::int64_t now = 0; now < 4 * backlog; ++now) {
    ages.add(now);
    if (now < backlog) continue;
    ages.remove(now - backlog);
    const std::int64_t error = now - backlog + 1 - ages.oldest().value();
    REQUIRE((error >= 0 && error < backlog / 10));
  }
}

}  // namespace drainq::producer
