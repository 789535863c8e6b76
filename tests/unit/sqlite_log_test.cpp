// The write-ahead log of a data folder's store, beside the snapshots that backups read.
#include <sqlite3.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <string>
#include <system_error>

#include "common/limits.h"
#include "producer/store/sqlite_store.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/store_rows.h"

namespace {
std::atomic<ino_t> inode_whose_next_sync_fails = 0;
}  // namespace

// It takes the place of the C library's. As on Linux, a second sync would succeed.
extern "C" int fdatasync(int descriptor) {  // NOLINT(readability-inconsistent-declaration-*)
  struct stat status{};
  if (::fstat(descriptor, &status) != 0 || status.st_ino != inode_whose_next_sync_fails) {
    return static_cast<int>(::syscall(SYS_fdatasync, descriptor));
  }
  inode_whose_next_sync_fails = 0;
  errno = EIO;
  return -1;
}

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

// While it lives, one write to the file fails, after so many have worked.
class FailingWrite {
 public:
  FailingWrite(const std::filesystem::path& file, int after) {
    struct stat status{};
    REQUIRE(::stat(file.c_str(), &status) == 0);
    inode = status.st_ino;
    writes_left = after;
    replace(reinterpret_cast<sqlite3_syscall_ptr>(write));
  }
  ~FailingWrite() { replace(nullptr); }

  static inline int writes_left = 0;

 private:
  static void replace(sqlite3_syscall_ptr call) {
    sqlite3_vfs* vfs = sqlite3_vfs_find("unix-excl");
    vfs->xSetSystemCall(vfs, "pwrite64", call);
  }

  static ssize_t write(int fd, const void* bytes, std::size_t size, off_t offset) {
    struct stat status{};
    if (::fstat(fd, &status) != 0 || status.st_ino != inode || writes_left-- != 0) {
      return ::pwrite(fd, bytes, size, offset);
    }
    errno = EIO;
    return -1;
  }

  static inline ino_t inode = 0;
};

}  // namespace

TEST_CASE("no commit is lost when any one write of a checkpoint fails", "[store]") {
  const bool beside_snapshot = GENERATE(false, true);
  const auto row = [](int number) {
    return test::one_row(number, std::string(number == 1 ? 20'000 : 4 * limits::mib, 'x'));
  };
  for (int writes = 0;; writes += beside_snapshot || writes > 30 ? 1 : 8) {
    const test::TempDir dir;
    const StoreOpener open = sqlite_opener(dir.path());
    auto store = open();
    store->commit(row(1));
    auto snapshot = beside_snapshot ? store->snapshot() : nullptr;
    const FailingWrite failing{dir / sqlite_file_name, writes};
    try {
      store->commit(row(2));
      REQUIRE(FailingWrite::writes_left >= 0);
      CHECK(writes > 0);
      break;
    } catch (const StoreError&) {
      snapshot.reset();
      store.reset();
    }
    Changes both = row(1);
    for (std::size_t table = 0; table < both.size(); ++table) both[table].merge(row(2)[table]);
    CHECK((test::all_rows(*open()) == both));
  }
}

TEST_CASE("no commit is lost when the disk loses a checkpoint before it is synced", "[store]") {
  const std::string next = GENERATE("commit", "snapshot", "close");
  const test::TempDir dir;
  const auto file = dir / sqlite_file_name;
  const StoreOpener open = sqlite_opener(dir.path());
  auto store = open();
  const std::string synced = test::read_file(file);
  struct stat status{};
  REQUIRE(::stat(file.c_str(), &status) == 0);
  inode_whose_next_sync_fails = status.st_ino;

  const Changes row = test::one_row(1, std::string(4 * limits::mib, 'x'));
  store->commit(row);
  if (next == "snapshot") CHECK_THROWS_AS(store->snapshot(), StoreError);
  if (next != "close") CHECK_THROWS_AS(store->commit(test::one_row(2, "later")), StoreError);
  store.reset();
  REQUIRE(inode_whose_next_sync_fails.exchange(0) == 0);

  dir.write(sqlite_file_name, synced);
  CHECK((test::all_rows(*open()) == row));
}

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
