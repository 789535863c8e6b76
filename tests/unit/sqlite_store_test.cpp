#include "producer/store/sqlite_store.h"

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "common/limits.h"
#include "producer/store/sqlite_connection.h"
#include "tests/support/catch.h"
#include "tests/support/fake_disk.h"
#include "tests/support/files.h"
#include "tests/support/store_rows.h"

namespace drainq::producer {

using test::all_rows;
using test::contains;
using test::FakeDisk;
using test::message_of;
using test::one_row;

namespace {

std::map<std::string, std::string> files_in(const test::TempDir& dir) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator{dir.path()}) {
    files[entry.path().filename()] = test::read_file(entry.path());
  }
  return files;
}

// As a program would that is then killed: what it wrote is still in the log.
void run_sql_and_die(const std::filesystem::path& file, const std::string& sql) {
  SqliteConnection{file, "unix-excl"}.execute(sql);
}

}  // namespace

TEST_CASE("a SQLite store that is refused is left byte for byte", "[store]") {
  const test::TempDir dir;
  const auto file = dir / sqlite_file_name;
  open_sqlite(file)->commit(one_row(1, std::string(100 * limits::kib, 'x')));
  std::string bytes = test::read_file(file);
  std::string cause = "damaged";

  SECTION("newer") {
    run_sql_and_die(file, "PRAGMA user_version = 4");
    cause = "has format 4";
  }
  SECTION("another program's") {
    std::filesystem::remove(file);
    run_sql_and_die(file, "CREATE TABLE mine (x)");
    cause = "another program's";
  }
  SECTION("not a database") { dir.write(sqlite_file_name, "a shopping list\n"); }
  SECTION("cut short") { dir.write(sqlite_file_name, bytes.substr(0, bytes.size() / 2)); }
  SECTION("without a table") { run_sql_and_die(file, "DROP TABLE ready"); }
  SECTION("without a table of format 2") { run_sql_and_die(file, "DROP TABLE receipts"); }
  SECTION("of format 1, without a table") {
    run_sql_and_die(file, "PRAGMA user_version = 1; DROP TABLE expiry");
  }
  SECTION("emptied") {
    dir.write(sqlite_file_name, "");
    cause = "is empty";
  }
  SECTION("deleted, with its log still there") {
    run_sql_and_die(file, "INSERT INTO leases VALUES (1, '')");
    std::filesystem::remove(file);
    cause = "is missing";
  }
  SECTION("with zeros over the start of the log") {
    run_sql_and_die(file, "INSERT INTO leases VALUES (1, '')");
    const std::size_t zeros = GENERATE(4, 32, 56, 512);
    dir.write("drainq.db-wal", dir.read("drainq.db-wal").replace(0, zeros, zeros, '\0'));
    cause = "commits in its -wal file";
  }
  SECTION("overwritten in the middle, with a log") {
    run_sql_and_die(file, "INSERT INTO leases VALUES (1, '')");
    dir.write(sqlite_file_name, bytes.replace(bytes.size() - 40'000, 10'000, 10'000, '\0'));
  }
  SECTION("with a bit of the log changed: in its header, in a frame's header, or in a page") {
    run_sql_and_die(file,
                    "INSERT INTO leases VALUES (1, ''); INSERT INTO leases VALUES (2, '');"
                    "INSERT INTO leases VALUES (3, '')");
    std::string log = dir.read("drainq.db-wal");
    log.at(GENERATE(0, 17, 31, 33, 41, 2000)) ^= 1;
    dir.write("drainq.db-wal", log);
    cause = "commits in its -wal file";
  }
  SECTION("emptied, or replaced by a backup, with the old log still there") {
    run_sql_and_die(file, "INSERT INTO leases VALUES (1, '')");
    dir.write(sqlite_file_name, "");
    if (GENERATE(false, true)) {
      create_sqlite_copy(dir / "copy");
      std::filesystem::rename(dir / "copy", file);
    }
    cause = "-wal";
  }

  const auto before = files_in(dir);
  const auto message = message_of<StoreRefused>(sqlite_opener(dir.path()));
  CAPTURE(message);
  CHECK(contains(message, cause));
  CHECK((files_in(dir) == before));
}

TEST_CASE("damage that the check at the start missed is refused when it is read", "[store]") {
  const test::TempDir dir;
  const StoreOpener open = sqlite_opener(dir.path());
  open()->commit(one_row(1, std::string(100 * limits::kib, 'x')));
  std::string bytes = dir.read(sqlite_file_name);
  dir.write(sqlite_file_name, bytes.replace(bytes.size() - 40'000, 10'000, 10'000, '\xff'));
  const auto store = open();
  CHECK_THROWS_AS(all_rows(*store), StoreRefused);
}

TEST_CASE("a data folder is private, and serves one producer at a time", "[store]") {
  const test::TempDir dir;
  const auto folder = dir / "new/data";
  {
    const StoreOpener open = sqlite_opener(folder);
    open()->commit(one_row(1, "kept"));
    CHECK(contains(message_of<UsageError>([&] { sqlite_opener(folder); }), "in use"));
  }
  CHECK((all_rows(*sqlite_opener(folder)()) == one_row(1, "kept")));
  CHECK(std::filesystem::status(folder).permissions() == std::filesystem::perms::owner_all);
  CHECK(contains(message_of<UsageError>([&] { sqlite_opener(dir.write("file", "")); }),
                 "Not a directory"));
  CHECK(contains(message_of<UsageError>([&] { sqlite_opener(dir / "postgres://db"); }), "--store"));
}

TEST_CASE("a SQLite store of format 1 is upgraded whole or not at all, wherever the power fails",
          "[store]") {
  std::set<std::int64_t> formats;
  for (std::uint64_t operations = 0; operations < 50; ++operations) {
    CAPTURE(operations);
    FakeDisk disk;
    disk.opener()()->commit(one_row(1, "kept"));
    const auto connect = [&] { return SqliteConnection{sqlite_file_name, disk.vfs()}; };
    std::string downgrade = "PRAGMA user_version = 1;";
    for (const TableInfo& table : tables) {
      if (!required_in(1, table.table)) downgrade += "DROP TABLE " + std::string{table.name} + ";";
    }
    connect().execute("BEGIN;" + downgrade + "COMMIT");

    disk.fail(FakeDisk::Fault::dead, operations);
    message_of<StoreError>(disk.opener());
    disk.lose_power(operations);
    const std::int64_t format = connect().number("PRAGMA user_version");
    formats.insert(format);
    REQUIRE(connect().has_table("states") == (format == store_format));
    REQUIRE((all_rows(*disk.opener()()) == one_row(1, "kept")));
    REQUIRE(connect().number("PRAGMA user_version") == store_format);
  }
  CHECK(formats == std::set<std::int64_t>{1, store_format});
}

TEST_CASE("a copy of format 1 keeps its format when it is only read", "[store]") {
  const test::TempDir dir;
  const auto file = dir / sqlite_file_name;
  create_sqlite_copy(file, 1)->commit(one_row(1, "kept"));
  CHECK((all_rows(*read_sqlite(dir.path())) == one_row(1, "kept")));
  CHECK(SqliteConnection{file, "unix-excl"}.number("PRAGMA user_version") == 1);
  CHECK((all_rows(*sqlite_opener(dir.path())()) == one_row(1, "kept")));
  CHECK(SqliteConnection{file, "unix-excl"}.number("PRAGMA user_version") == store_format);
}

TEST_CASE("a copy of format 2 keeps its format, and has the tables that it came to use",
          "[store]") {
  const test::TempDir dir;
  Changes rows;
  rows.at(index_of(Table::edges))[{"e", 1}] = "kept";
  create_sqlite_copy(dir / sqlite_file_name, 2)->commit(rows);
  CHECK((all_rows(*read_sqlite(dir.path())) == rows));
  CHECK(SqliteConnection{dir / sqlite_file_name, "unix-excl"}.number("PRAGMA user_version") == 2);
}

TEST_CASE("the space of erased rows is used again", "[store]") {
  const FakeDisk disk;
  std::int64_t number = 0;
  const auto size_after_churn = [&] {
    for (const auto store = disk.opener()(); ++number % 50 != 0;) {
      Changes changes = one_row(number, std::string(64 * limits::kib, 'x'));
      changes.at(index_of(Table::payloads))[{{}, number - 10}];
      store->commit(changes);
    }
    return disk.bytes();
  };
  const auto first = size_after_churn();
  CHECK(size_after_churn() < first * 3 / 2);
}

TEST_CASE("a SQLite commit is whole or absent wherever the disk fails", "[store]") {
  using Fault = FakeDisk::Fault;
  const Fault fault = GENERATE(Fault::full, Fault::failed_write, Fault::failed_sync, Fault::dead);
  // From the store's creation to the end of its checkpoint at closing, which takes fewer than 40.
  for (std::uint64_t operations = 0, unharmed = 0; unharmed < 40; ++operations) {
    FakeDisk disk;
    disk.fail(fault, operations);
    Changes confirmed;
    Changes attempted;
    const auto failure = message_of<StoreError>([&] {
      const auto store = disk.opener()();
      for (const char letter : {'a', 'b', 'c'}) {
        attempted = one_row(1, std::string(10'000, letter));
        attempted.at(index_of(Table::ready))[{"q", 1}] = std::string{letter};
        store->commit(attempted);
        confirmed = attempted;
      }
    });
    if (failure.empty()) ++unharmed;
    disk.lose_power(operations);
    const Changes found = all_rows(*disk.opener()());
    CAPTURE(fault, operations);
    REQUIRE((found == confirmed || found == attempted));
  }
}

}  // namespace drainq::producer
