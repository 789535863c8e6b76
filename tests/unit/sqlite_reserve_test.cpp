// What the SQLite store still takes when its disk is full.
#include <sched.h>
#include <sys/mount.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <future>
#include <string>

#include "common/limits.h"
#include "producer/store/sqlite_store.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/store_rows.h"

namespace drainq::producer {
namespace {

// Only the calling thread sees it, and it goes with that thread.
bool mount_small_disk(const std::filesystem::path& folder) {
  return ::unshare(CLONE_NEWNS) == 0 &&
         ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         ::mount("tmpfs", folder.c_str(), "tmpfs", 0, "size=16m") == 0;
}

void fill_borrow_and_erase(const std::filesystem::path& folder) {
  const StoreOpener open = sqlite_opener(folder);
  std::int64_t last = 0;
  const auto add_until_full = [&](std::size_t bytes, bool borrow) {
    const std::int64_t before = last;
    const auto store = open();
    const auto failure = test::message_of<StoreError>([&] {
      for (;; ++last) {
        if (borrow) store->allow_reserve();
        store->commit(test::one_row(last + 1, std::string(bytes, 'x')));
      }
    });
    REQUIRE(test::contains(failure, "the disk is full"));
    return (last - before) * bytes;
  };

  for (std::int64_t erased = 0, round = 0; round < 3; ++round) {
    CAPTURE(round);
    CHECK(add_until_full(256 * limits::kib, false) + add_until_full(16 * limits::kib, false) >
          limits::mib);
    while (add_until_full(16 * limits::kib, false) != 0) {
    }
    std::ofstream{folder / "filler", std::ios::app} << std::string(16 * limits::mib, 'x');
    CHECK(add_until_full(16 * limits::kib, true) > 512 * limits::kib);

    // With as much as a full journal brings along.
    Changes purge;
    for (std::int64_t row = 0; row < 512; ++row) {
      purge.at(index_of(Table::states))[{{}, row}] = std::string(limits::kib, 'x');
    }
    while (erased < last) purge.at(index_of(Table::payloads))[{{}, ++erased}];
    CHECK_NOTHROW(open()->commit(purge));
  }
}

}  // namespace

TEST_CASE("a full disk lends part of its reserve each time, and still takes a purge", "[store]") {
  const test::TempDir dir;
  std::async(std::launch::async, [&] {
    if (mount_small_disk(dir.path())) {
      fill_borrow_and_erase(dir.path());
    } else {
      WARN("skipped: this machine allows no private mount");
    }
  }).get();
}

}  // namespace drainq::producer
