#include "producer/store/sqlite_store.h"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bitset>
#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/os/descriptor.h"
#include "producer/store/sqlite_connection.h"

namespace drainq::producer {
namespace {

constexpr std::int64_t application_id = 0x64726e71;  // "drnq"

// Locks the file for this process and keeps the log's index in memory. So a transaction makes no
// locking calls, and opening needs no room on the disk.
constexpr const char* exclusive_vfs = "unix-excl";

constexpr std::size_t page_bytes = 4 * limits::kib;
constexpr std::size_t cache_bytes = 2 * limits::mib;
constexpr std::size_t checkpoint_after_bytes = 8 * limits::mib;
// Syncing a file that grew takes much longer, so the log keeps its usual size between checkpoints.
constexpr std::size_t kept_log_bytes = 2 * checkpoint_after_bytes;
// A larger store would delay the start. Its damage shows when the row is read.
constexpr std::size_t checked_store_bytes = 32 * limits::mib;

using TableSet = std::bitset<tables.size()>;

std::string sqlite_blob(sqlite3_stmt* statement, int column) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
  return std::string{std::string_view(bytes, sqlite3_column_bytes(statement, column))};
}

// In every statement ?1 is the number, ?2 the name or the last number, and ?3 the value.
class SqliteStore final : public Store {
 public:
  explicit SqliteStore(SqliteConnection connection, TableSet absent = {}, Descriptor lock = {})
      : lock_(std::move(lock)), connection_(std::move(connection)), absent_(absent) {}

  std::vector<Row> scan(const Scan& scan) override {
    const TableInfo& table = tables.at(index_of(scan.table));
    std::vector<Row> rows;
    if (absent_[index_of(scan.table)] || (!table.named && !scan.from.name.empty())) return rows;
    begin();
    sqlite3_stmt* select = statement(table, scan.keys_only ? Verb::read_keys : Verb::read);
    bind_key(select, table, scan.from);
    if (!table.named) {
      const bool bounded = scan.to && scan.to->name.empty();
      sqlite3_bind_int64(select, 2, bounded ? scan.to->number : highest_number);
    }
    std::size_t bytes = 0;
    while (connection_.step(select)) {
      Key key{sqlite_blob(select, 0), sqlite3_column_int64(select, 1)};
      if (scan.to && key > *scan.to) break;
      const auto size = static_cast<std::size_t>(sqlite3_column_int64(select, 2));
      rows.push_back({std::move(key), sqlite_blob(select, 3), size});
      bytes += size;
      if (rows.size() >= scan.max_rows || bytes >= scan.max_bytes) break;
      if (rows.back().key == scan.to) break;
    }
    sqlite3_reset(select);
    return rows;
  }

  void commit(const Changes& changes) override {
    begin();
    for (const TableInfo& table : tables) {
      for (const auto& [key, value] : changes.at(index_of(table.table))) {
        sqlite3_stmt* change = statement(table, value ? Verb::write : Verb::erase);
        bind_key(change, table, key);
        if (value) sqlite3_bind_blob64(change, 3, value->data(), value->size(), SQLITE_STATIC);
        run(change);
      }
    }
    if (!commit_) commit_ = connection_.prepare("COMMIT");
    run(commit_.get());
  }

  void keep_alive() override {}

  std::unique_ptr<StoreReader> snapshot() override {
    SqliteConnection reader = connection_.twin();
    // A transaction's view is fixed by its first read.
    reader.execute("PRAGMA cache_size = 64; BEGIN; SELECT 1 FROM meta LIMIT 1");
    return std::make_unique<SqliteStore>(std::move(reader));
  }

 private:
  enum class Verb : std::uint8_t { read, read_keys, write, erase };

  struct Prepared {
    SqliteConnection::Statement statement{nullptr, sqlite3_finalize};
  };

  static std::string sql(const TableInfo& table, Verb verb) {
    if (verb == Verb::write) {
      return fmt::format("INSERT OR REPLACE INTO {} VALUES ({}?1, ?3)", table.name,
                         table.named ? "?2, " : "");
    }
    if (verb == Verb::erase) {
      return fmt::format("DELETE FROM {} WHERE number = ?1{}", table.name,
                         table.named ? " AND name = ?2" : "");
    }
    return fmt::format("SELECT {}, number, length(value), {} FROM {} WHERE {}",
                       table.named ? "name" : "NULL", verb == Verb::read ? "value" : "NULL",
                       table.name,
                       table.named ? "(name, number) >= (?2, ?1) ORDER BY name, number"
                                   : "number BETWEEN ?1 AND ?2 ORDER BY number");
  }

  static void bind_key(sqlite3_stmt* statement, const TableInfo& table, const Key& key) {
    sqlite3_bind_int64(statement, 1, key.number);
    if (table.named) {
      sqlite3_bind_blob64(statement, 2, key.name.data(), key.name.size(), SQLITE_STATIC);
    }
  }

  sqlite3_stmt* statement(const TableInfo& table, Verb verb) {
    auto& slot = prepared_.at(index_of(table.table)).at(static_cast<std::size_t>(verb)).statement;
    if (!slot) slot = connection_.prepare(sql(table, verb));
    return slot.get();
  }

  void run(sqlite3_stmt* statement) {
    connection_.step(statement);
    sqlite3_reset(statement);
  }

  // One transaction lasts from the first scan to the next commit.
  void begin() {
    if (connection_.in_transaction()) return;
    if (!begin_) begin_ = connection_.prepare("BEGIN");
    run(begin_.get());
  }

  Descriptor lock_;
  SqliteConnection connection_;
  TableSet absent_;
  SqliteConnection::Statement begin_{nullptr, sqlite3_finalize};
  SqliteConnection::Statement commit_{nullptr, sqlite3_finalize};
  std::array<std::array<Prepared, 4>, tables.size()> prepared_;
};

// One transaction, so a kill leaves the store in its old format or whole in the new one.
void create_sqlite_tables(SqliteConnection& connection, std::uint32_t format) {
  std::string sql = fmt::format("BEGIN; PRAGMA application_id = {}; PRAGMA user_version = {};",
                                application_id, format);
  for (const TableInfo& table : tables) {
    if (format < store_format && !required_in(format, table.table)) continue;
    // A table without row ids reads whole values to compare keys, so it only suits small ones.
    sql += fmt::format("CREATE TABLE IF NOT EXISTS {} {};", table.name,
                       table.named ? "(name BLOB, number INTEGER, value BLOB, "
                                     "PRIMARY KEY (name, number)) WITHOUT ROWID"
                                   : "(number INTEGER PRIMARY KEY, value BLOB)");
  }
  connection.execute(sql + "COMMIT");
}

// Writes nothing. Returns how much of the log holds commits, if there is a log.
std::optional<std::int64_t> inspect_sqlite_log(SqliteConnection& connection) {
  if (!connection.has_log()) return std::nullopt;
  // SQLite would apply the log to a file that it was not written for, or delete it.
  if (!connection.header_names_log()) {
    connection.refuse(
        "does not belong with the -wal file beside it; restore a backup into an empty folder");
  }
  connection.execute("PRAGMA user_version");  // The first read opens the log.
  const LogSurvey survey = connection.survey_log();
  if (survey.damaged) connection.refuse_damaged("commits in its -wal file cannot be read");
  return survey.committed_bytes;
}

struct SqliteContents {
  std::int64_t format = 0;  // 0 for a database with nothing in it.
  TableSet absent;
};

// Writes nothing. Throws StoreRefused for whatever is neither empty nor a sound store.
SqliteContents inspect_sqlite(SqliteConnection& connection, bool check_pages) {
  const std::int64_t id = connection.number("PRAGMA application_id");
  if (id == 0 && connection.number("SELECT count(*) FROM sqlite_master") == 0) return {};
  if (id != application_id) connection.refuse("is another program's database; use another folder");
  const std::int64_t format = connection.number("PRAGMA user_version");
  if (!known_format(format)) connection.refuse(unknown_format(format));
  TableSet absent;
  for (const TableInfo& table : tables) {
    if (connection.has_table(table.name)) continue;
    if (required_in(format, table.table)) {
      connection.refuse_damaged(fmt::format("its table {} cannot be found", table.name));
    }
    absent.set(index_of(table.table));
  }
  if (check_pages && connection.number("PRAGMA page_count") * page_bytes <= checked_store_bytes &&
      connection.text("PRAGMA quick_check(1)") != "ok") {
    connection.refuse_damaged("it fails SQLite's integrity check");
  }
  return {format, absent};
}

struct SqliteChecks {
  bool pages = true;
  bool not_empty = true;
};

// Checks the store and brings it back from a crash.
SqliteContents recover_sqlite(SqliteConnection& connection, SqliteChecks checks) {
  const auto log_bytes = inspect_sqlite_log(connection);
  connection.checkpoint_on_close(!log_bytes);
  const SqliteContents contents = inspect_sqlite(connection, checks.pages);
  if (contents.format == 0 && checks.not_empty) {
    connection.refuse(
        "is empty, so whatever it held is lost; restore a backup, or delete the file to start "
        "with no jobs");
  }
  // What a failed commit left there may take the very room that a checkpoint needs.
  if (log_bytes) connection.cut_log(*log_bytes);
  // SQLite syncs the folder with the first sync of a new log, which covers the file's entry too.
  connection.execute(fmt::format(
      "PRAGMA page_size = {}; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
      "PRAGMA temp_store = MEMORY; PRAGMA cache_size = {};"
      "PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {}",
      page_bytes, cache_bytes / page_bytes, checkpoint_after_bytes / page_bytes, kept_log_bytes));
  connection.execute("PRAGMA journal_mode = WAL; PRAGMA user_version");  // The read opens the log.
  connection.buffer_log();
  // The log may end in a commit that was written but never synced, and is now about to be read.
  if (contents.format != 0) connection.checkpoint();
  connection.checkpoint_on_close(true);
  return contents;
}

std::unique_ptr<Store> open_sqlite_store(SqliteConnection connection, SqliteChecks checks) {
  const SqliteContents contents = recover_sqlite(connection, checks);
  if (contents.format != store_format || contents.absent.any()) {
    create_sqlite_tables(connection, store_format);
  }
  return std::make_unique<SqliteStore>(std::move(connection));
}

// The file appears whole, so an empty one is never a store that was about to be made.
void create_if_missing(const std::filesystem::path& file) try {
  if (std::filesystem::exists(std::filesystem::symlink_status(file))) return;
  const std::string log = file.string() + "-wal";
  if (std::filesystem::exists(log) && !std::filesystem::is_empty(log)) {
    throw StoreRefused(fmt::format(
        "the store {} is missing, though its -wal file is there; restore a backup into an empty "
        "folder",
        file.string()));
  }
  const std::string draft = file.string() + ".new";
  std::filesystem::remove(draft);
  // SQLite would let everyone read a new file. If this fails, so does its own attempt.
  ::mknod(draft.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  create_sqlite_copy(draft);
  sync_path(draft);
  std::filesystem::rename(draft, file);
} catch (const std::system_error& error) {
  throw StoreError(
      fmt::format("cannot use the store {}: {}", file.string(), error.code().message()));
}

void make_data_folder(const std::filesystem::path& folder) {
  if (std::filesystem::exists(folder)) return;
  make_data_folder(folder.parent_path());
  if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw_errno("mkdir");
  sync_path(folder.parent_path());
}

Descriptor lock_data_folder(const std::filesystem::path& folder) {
  if (folder.string().find("://") != std::string::npos) {
    throw UsageError("the data folder looks like a URL; a PostgreSQL store goes after --store");
  }
  try {
    make_data_folder(std::filesystem::absolute(folder));
    Descriptor lock{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (!lock || ::access(folder.c_str(), W_OK) != 0) throw_errno("open");
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
    if (errno != EWOULDBLOCK) throw_errno("flock");
  } catch (const std::system_error& error) {
    throw UsageError(fmt::format("cannot use {} as the data folder: {}", folder.string(),
                                 error.code().message()));
  }
  throw UsageError(fmt::format(
      "the data folder {} is in use by another drainq; stop that one, or use another folder",
      folder.string()));
}

}  // namespace

std::unique_ptr<Store> open_sqlite(const std::filesystem::path& file, const std::string& vfs) {
  return open_sqlite_store({file, vfs.empty() ? exclusive_vfs : vfs}, {.not_empty = false});
}

std::unique_ptr<Store> create_sqlite_copy(const std::filesystem::path& file, std::uint32_t format) {
  SqliteConnection connection{file, exclusive_vfs};
  connection.execute(fmt::format(
      "PRAGMA page_size = {}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF", page_bytes));
  create_sqlite_tables(connection, format);
  return std::make_unique<SqliteStore>(std::move(connection));
}

StoreOpener sqlite_opener(const std::filesystem::path& folder) {
  auto lock = std::make_shared<Descriptor>(lock_data_folder(folder));
  const auto file = folder / sqlite_file_name;
  // A failing store is reopened all the time, so its pages are only checked once.
  return [lock, file, checked = false]() mutable {
    create_if_missing(file);
    auto store = open_sqlite_store({file, exclusive_vfs}, {.pages = !checked});
    checked = true;
    return store;
  };
}

std::unique_ptr<StoreReader> read_sqlite(const std::filesystem::path& folder) {
  Descriptor lock = lock_data_folder(folder);
  SqliteConnection connection{folder / sqlite_file_name, exclusive_vfs};
  const TableSet absent = recover_sqlite(connection, {}).absent;
  return std::make_unique<SqliteStore>(std::move(connection), absent, std::move(lock));
}

void sync_path(const std::filesystem::path& path) {
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file || ::fsync(file.get()) != 0) throw_errno("cannot sync " + path.string());
}

}  // namespace drainq::producer
