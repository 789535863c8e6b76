#include "producer/store/sqlite_store.h"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <future>
#include <optional>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/os/descriptor.h"
#include "producer/store/sqlite_connection.h"
#include "producer/store/sqlite_lineage.h"
#include "producer/store/sqlite_reserve.h"
#include "producer/store/sqlite_tables.h"

namespace drainq::producer {
namespace {

constexpr std::int64_t application_id = 0x64726e71;  // "drnq"
constexpr std::string_view migrated_file_name = "drainq.db-migrated";

// Locks the file for this process and keeps the log's index in memory. So a transaction makes no
// locking calls, and opening needs no room on the disk.
constexpr const char* exclusive_vfs = "unix-excl";

constexpr std::size_t cache_bytes = 2 * limits::mib;
// A commit waits for the copying of this much of the log into the file.
constexpr std::size_t checkpoint_after_bytes = 4 * limits::mib;
constexpr int checkpoint_after_pages = checkpoint_after_bytes / sqlite_page_bytes;
// Syncing a file that grew takes much longer, so the log keeps its usual size between checkpoints.
constexpr std::size_t kept_log_bytes = 10 * checkpoint_after_bytes;
// A larger store would delay the start. Its damage shows when the row is read.
constexpr std::int64_t checked_store_bytes = 32 * limits::mib;

// On a full disk, a store with this many free pages takes any commit that fits in them.
constexpr std::int64_t spare_pages = 64;

// The store of a data folder, which can erase rows and reuse their space on a full disk.
//
// Only this connection writes or checkpoints, and snapshots read on its thread. Up to SQLite
// 3.51.2, a checkpoint that races another connection's commit can corrupt the file.
class ReservedStore final : public SqliteTables {
 public:
  // `file` is a descriptor of the database at `path`, and outlives this.
  ReservedStore(SqliteConnection opened, int file, const std::filesystem::path& path)
      : SqliteTables(std::move(opened)),
        file_(file),
        lineage_(path),
        reserve_(path.string() + "-reserve"),
        pages_(count_pages()) {
    reserve_.hold(pages_ * sqlite_page_bytes);
    connection().count_log_pages(log_pages_);
  }

  // Closing would remove the log.
  ~ReservedStore() override {
    if (checkpoint_error() != 0) connection().checkpoint_on_close(false);
  }

  void commit(const Changes& changes) override {
    finish_checkpoint();
    const bool may_borrow = std::exchange(may_borrow_, false);
    commit_beside_reserve(changes) ? checkpoint_if_due() : commit_from_reserve(changes, may_borrow);
    if (std::exchange(lineage_begun_, false)) lineage_.settle();
  }

  // A snapshot may outlive this store, and would pass on to the next that the log is all copied.
  std::unique_ptr<StoreReader> snapshot() override {
    finish_checkpoint();
    return SqliteTables::snapshot();
  }

  void allow_reserve() override { may_borrow_ = true; }

  std::string lineage() override {
    lineage_begun_ = true;
    return lineage_.begin();
  }
  bool continues(std::string_view stored) override { return lineage_.continues(stored); }

 private:
  bool commit_beside_reserve(const Changes& changes) try {
    if (!reserve_.hold(pages_ * sqlite_page_bytes)) return false;
    apply(changes);
    const std::int64_t pages = count_pages();
    if (!reserve_.hold(pages * sqlite_page_bytes)) return false;
    allocate_and_finish(pages);
    return true;
  } catch (const DiskFull&) {
    return false;
  }

  // New work must not use the reserve up, so the commit has to free pages or to leave some free.
  // Until that is known nothing is written, since other programs may take whatever is given up.
  void commit_from_reserve(const Changes& changes, bool may_borrow) {
    if (connection().in_transaction()) connection().execute("ROLLBACK");
    connection().shrink_files();
    checkpointed_at_ = 0;
    reserve_.hold(pages_ * sqlite_page_bytes);
    const auto free_pages = [&] { return connection().number("PRAGMA freelist_count"); };
    const std::int64_t used_before = count_pages() - free_pages();
    connection().execute("PRAGMA cache_spill = OFF");
    apply(changes);
    const std::int64_t pages = count_pages();
    // The file never shrinks, so what it has borrowed is kept free in it for the next borrower.
    const std::int64_t lent_pages = reserve_.lent(pages_ * sqlite_page_bytes) / sqlite_page_bytes;
    const bool fits =
        pages - free_pages() < used_before || free_pages() >= spare_pages + lent_pages ||
        (may_borrow &&
         reserve_.can_lend((pages - pages_) * sqlite_page_bytes, pages * sqlite_page_bytes));
    if (!fits) connection().throw_disk_full();
    reserve_.give_up();
    allocate_and_finish(pages);
    connection().execute("PRAGMA cache_spill = ON");
    connection().shrink_files();
    reserve_.hold(pages_ * sqlite_page_bytes);
  }

  // A log whose pages the file has no room for could never be emptied again.
  void allocate_and_finish(std::int64_t pages) {
    const int error = pages <= pages_ ? 0
                                      : ::posix_fallocate(file_, pages_ * sqlite_page_bytes,
                                                          (pages - pages_) * sqlite_page_bytes);
    if (error == ENOSPC || error == EDQUOT) connection().throw_disk_full();
    if (error != 0)
      throw StoreError("cannot enlarge the store: " + std::generic_category().message(error));
    finish();
    pages_ = pages;
  }

  // SQLite's own checkpoints hide their failures. And while a snapshot keeps the log from starting
  // again, they would go through all of it after every commit.
  void checkpoint_if_due() {
    if (log_pages_ - checkpointed_at_ < checkpoint_after_pages) return;
    checkpointed_at_ = connection().checkpoint(file_) ? 0 : log_pages_;
    sync_ = std::async(std::launch::async | std::launch::deferred,
                       [file = file_] { return ::fdatasync(file) == 0 ? 0 : errno; });
  }

  // A checkpoint is synced while the next turn works. Until then only the log has its pages for
  // certain, so this comes before whatever could reuse or remove the log.
  void finish_checkpoint() {
    if (const int error = checkpoint_error(); error != 0) {
      throw StoreError("cannot sync the store: " + std::generic_category().message(error));
    }
  }

  [[nodiscard]] int checkpoint_error() const { return sync_.valid() ? sync_.get() : 0; }

  std::int64_t count_pages() { return connection().number("PRAGMA page_count"); }

  int file_;
  SqliteLineage lineage_;
  bool lineage_begun_ = false;
  SqliteReserve reserve_;
  std::int64_t pages_;
  int log_pages_ = 0;
  int checkpointed_at_ = 0;       // The log's length at a checkpoint that could not copy all of it.
  std::shared_future<int> sync_;  // Of the last checkpoint. Linux tells of a lost write only once.
  bool may_borrow_ = false;
};

// A base, so that it outlives the connection.
struct FolderLock {
  Descriptor lock;
};

// Keeps a data folder locked while its store is read.
class LockedStore final : FolderLock, public SqliteTables {
 public:
  LockedStore(Descriptor held, SqliteConnection opened, TableSet absent, SqliteLineage lineage)
      : FolderLock{std::move(held)},
        SqliteTables(std::move(opened), absent),
        lineage_(std::move(lineage)) {}

  bool continues(std::string_view stored) override { return lineage_.continues(stored); }

 private:
  SqliteLineage lineage_;
};

// One transaction, so a kill leaves the store in its old format or whole in the new one.
void create_sqlite_tables(SqliteConnection& connection, std::uint32_t format) {
  std::string sql = fmt::format("BEGIN; PRAGMA application_id = {}; PRAGMA user_version = {};",
                                application_id, format);
  for (const TableInfo& table : tables) {
    if (format == 1 && !required_in(format, table.table)) continue;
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
  if (check_pages &&
      connection.number("PRAGMA page_count") * sqlite_page_bytes <= checked_store_bytes &&
      connection.text("PRAGMA quick_check(1)") != "ok") {
    connection.refuse_damaged("it fails SQLite's integrity check");
  }
  return {format, absent};
}

struct SqliteChecks {
  bool pages = true;
  bool not_empty = true;
  SqliteLineage* lineage = nullptr;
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
  // A file that has never had a log is a backup, or new. That is about to stop showing.
  if (checks.lineage != nullptr && !connection.header_names_log()) checks.lineage->break_off();
  // What a failed commit left there may take the very room that a checkpoint needs.
  if (log_bytes) connection.cut_log(*log_bytes);
  // SQLite syncs the folder with the first sync of a new log, which covers the file's entry too.
  connection.execute(
      fmt::format("PRAGMA page_size = {}; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                  "PRAGMA temp_store = MEMORY; PRAGMA cache_size = {};"
                  "PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {}",
                  sqlite_page_bytes, cache_bytes / sqlite_page_bytes,
                  checkpoint_after_bytes / sqlite_page_bytes, kept_log_bytes));
  connection.execute("PRAGMA journal_mode = WAL; PRAGMA user_version");  // The read opens the log.
  connection.buffer_log();
  // The log may end in a commit that was written but never synced, and is now about to be read.
  if (contents.format != 0) connection.checkpoint();
  connection.checkpoint_on_close(true);
  return contents;
}

SqliteConnection open_in_format(SqliteConnection connection, SqliteChecks checks) {
  const SqliteContents contents = recover_sqlite(connection, checks);
  if (contents.format != store_format || contents.absent.any()) {
    create_sqlite_tables(connection, store_format);
  }
  return connection;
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
  touch_path(draft);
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

void refuse_if_migrated(const std::filesystem::path& folder) {
  const auto mark = folder / migrated_file_name;
  if (!std::filesystem::exists(mark)) return;
  throw UsageError(
      fmt::format("the store in {} was migrated to PostgreSQL, so its jobs would run twice; serve "
                  "that database "
                  "with --store, or, if it is not to be served, delete {} to use this folder again",
                  folder.string(), mark.string()));
}

Descriptor lock_data_folder(const std::filesystem::path& folder) {
  if (folder.string().find("://") != std::string::npos) {
    throw UsageError("the data folder looks like a URL; a PostgreSQL store goes after --store");
  }
  try {
    make_data_folder(std::filesystem::absolute(folder));
    Descriptor lock{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (!lock || ::access(folder.c_str(), W_OK) != 0) throw_errno("open");
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
      refuse_if_migrated(folder);
      return lock;
    }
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
  return std::make_unique<SqliteTables>(
      open_in_format({file, vfs.empty() ? exclusive_vfs : vfs}, {.not_empty = false}));
}

std::unique_ptr<Store> create_sqlite_copy(const std::filesystem::path& file, std::uint32_t format) {
  SqliteConnection connection{file, exclusive_vfs};
  connection.execute(
      fmt::format("PRAGMA page_size = {}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF",
                  sqlite_page_bytes));
  create_sqlite_tables(connection, format);
  return std::make_unique<SqliteTables>(std::move(connection));
}

StoreOpener sqlite_opener(const std::filesystem::path& folder) {
  auto lock = std::make_shared<Descriptor>(lock_data_folder(folder));
  const auto file = folder / sqlite_file_name;
  // A failing store is reopened all the time, so its pages are only checked once.
  return [lock, file, descriptor = std::make_shared<Descriptor>(), checked = false]() mutable {
    create_if_missing(file);
    // Closing it would drop SQLite's locks, so that is only done between two stores.
    *descriptor = Descriptor{::open(file.c_str(), O_RDWR | O_CLOEXEC)};
    SqliteLineage lineage{file};
    SqliteConnection connection =
        open_in_format({file, exclusive_vfs}, {.pages = !checked, .lineage = &lineage});
    checked = true;
    return std::make_unique<ReservedStore>(std::move(connection), descriptor->get(), file);
  };
}

std::unique_ptr<Store> read_sqlite(const std::filesystem::path& folder) {
  Descriptor lock = lock_data_folder(folder);
  SqliteConnection connection{folder / sqlite_file_name, exclusive_vfs};
  SqliteLineage lineage{folder / sqlite_file_name};
  const TableSet absent = recover_sqlite(connection, {.lineage = &lineage}).absent;
  return std::make_unique<LockedStore>(std::move(lock), std::move(connection), absent,
                                       std::move(lineage));
}

void mark_migrated(const std::filesystem::path& folder) try {
  // Should the mark be deleted, the folder is behind the database.
  SqliteLineage{folder / sqlite_file_name}.break_off();
  if (!touch_path(folder / migrated_file_name)) throw_errno("open");
  sync_path(folder);
} catch (const std::system_error& error) {
  throw StoreError(
      fmt::format("cannot mark {} as migrated: {}", folder.string(), error.code().message()));
}

bool touch_path(const std::filesystem::path& file) {
  const Descriptor made{
      ::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR)};
  return static_cast<bool>(made);
}

void sync_path(const std::filesystem::path& path) {
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file || ::fsync(file.get()) != 0) throw_errno("cannot sync " + path.string());
}

}  // namespace drainq::producer
