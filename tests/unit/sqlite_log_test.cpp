// The write-ahead log of a data folder's store, beside the snapshots that backups read.
#include <cstddef>
#include <filesystem>
#include <string>
#include <system_error>

#include "common/limits.h"
#include "producer/store/sqlite_store.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/store_rows.h"

namespace drainq::producer {
namespace {

std::ptrdiff_t descriptors_of(const std::filesystem::path& file) {
  std::ptrdiff_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    std::error_code closed;
    if (std::filesystem::equivalent(entry.path(), file, closed)) ++count;
  }
  return count;
}

void rewrite_mebibytes(Store& store, int count) {
  for (int i = 0; i < count; ++i) {
    store.commit(test::one_row(1, std::string(limits::mib, static_cast<char>('a' + i))));
  }
}

}  // namespace

TEST_CASE("the writer's own connection keeps the log short", "[store]") {
  const test::TempDir dir;
  const StoreOpener open = sqlite_opener(dir.path());
  const auto store = open();
  rewrite_mebibytes(*store, 20);
  CHECK(descriptors_of(dir / "drainq.db-wal") == 1);
  CHECK(std::filesystem::file_size(dir / "drainq.db-wal") < 13 * limits::mib);
}

TEST_CASE("a snapshot fails no checkpoint, and the log is reused after it", "[store]") {
  const test::TempDir dir;
  const StoreOpener open = sqlite_opener(dir.path());
  const auto store = open();
  store->commit(test::one_row(1, "before"));
  auto snapshot = store->snapshot();
  rewrite_mebibytes(*store, 14);
  CHECK((test::all_rows(*snapshot) == test::one_row(1, "before")));

  snapshot.reset();
  rewrite_mebibytes(*store, 5);
  const auto size = std::filesystem::file_size(dir / "drainq.db-wal");
  rewrite_mebibytes(*store, 10);
  CHECK(std::filesystem::file_size(dir / "drainq.db-wal") <= size);
}

TEST_CASE("a snapshot of a store that was moved fails by itself", "[store]") {
  const test::TempDir dir;
  const StoreOpener open = sqlite_opener(dir.path());
  const auto store = open();
  std::filesystem::rename(dir / sqlite_file_name, dir / "moved");
  CHECK(test::contains(test::message_of<StoreError>([&] { store->snapshot(); }), "was moved"));
  CHECK_FALSE(std::filesystem::exists(dir / sqlite_file_name));
  store->commit(test::one_row(1, "after"));
  CHECK((test::all_rows(*store) == test::one_row(1, "after")));
}

}  // namespace drainq::producer
