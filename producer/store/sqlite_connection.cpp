#include "producer/store/sqlite_connection.h"

#include <spdlog/fmt/fmt.h>

#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>

namespace drainq::producer {

SqliteConnection::SqliteConnection(std::filesystem::path file, std::string vfs)
    : file_(std::move(file)), vfs_(std::move(vfs)) {
  // SQLite takes a name that begins with "file:" for a URI.
  const auto name = file_.string().starts_with("file:") ? "." / file_ : file_;
  sqlite3* db = nullptr;
  const int code = sqlite3_open_v2(name.c_str(), &db,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                                   vfs_.c_str());
  db_.reset(db);
  check(code);
  checkpoint_on_close(false);
}

SqliteConnection SqliteConnection::reader() const {
  // Opening the name again would make a new file, or apply this one's log to another.
  int moved = 0;
  sqlite3_file_control(db_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  if (moved != 0) {
    throw StoreError(
        fmt::format("the store {} was moved or replaced while the producer ran", file_.string()));
  }
  SqliteConnection other{file_, vfs_};
  other.shared_with_readers_ = shared_with_readers_;
  other.execute("PRAGMA query_only = ON");
  return other;
}

SqliteConnection::Statement SqliteConnection::prepare(const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v3(db_.get(), sql.c_str(), -1, SQLITE_PREPARE_PERSISTENT, &statement,
                           nullptr));
  return Statement{statement};
}

bool SqliteConnection::step(sqlite3_stmt* statement) {
  errno = 0;
  const int code = sqlite3_step(statement);
  if (code != SQLITE_ROW && code != SQLITE_DONE) check(code);
  return code == SQLITE_ROW;
}

void SqliteConnection::execute(const std::string& sql) {
  errno = 0;
  check(sqlite3_exec(db_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::string SqliteConnection::text(const std::string& sql) {
  const auto statement = prepare(sql);
  if (!step(statement.get())) return {};
  return reinterpret_cast<const char*>(sqlite3_column_text(statement.get(), 0));
}

bool SqliteConnection::has_table(std::string_view name) {
  return number(fmt::format("SELECT count(*) FROM sqlite_master WHERE name = '{}'", name)) != 0;
}

bool SqliteConnection::has_log() const {
  sqlite3_vfs* vfs = sqlite3_vfs_find(vfs_.c_str());
  int exists = 0;
  vfs->xAccess(vfs, sqlite3_filename_wal(sqlite3_db_filename(db_.get(), "main")),
               SQLITE_ACCESS_EXISTS, &exists);
  return exists != 0;
}

bool SqliteConnection::header_names_log() {
  constexpr int write_version_offset = 18;
  constexpr char with_log = 2;
  sqlite3_file& file = handle(SQLITE_FCNTL_FILE_POINTER);
  char version = 0;
  const int code = file.pMethods->xRead(&file, &version, 1, write_version_offset);
  if (code != SQLITE_IOERR_SHORT_READ) check(code);
  return version == with_log;
}

LogSurvey SqliteConnection::survey_log() {
  const auto page_bytes = static_cast<std::size_t>(number("PRAGMA page_size"));
  sqlite3_file& log = handle(SQLITE_FCNTL_JOURNAL_POINTER);
  const auto read = [&](std::int64_t offset, std::string& bytes) {
    const int code =
        log.pMethods->xRead(&log, bytes.data(), static_cast<int>(bytes.size()), offset);
    if (code != SQLITE_IOERR_SHORT_READ) check(code);
    return code == SQLITE_OK;
  };
  return producer::survey_log(read, page_bytes);
}

void SqliteConnection::cut_log(std::int64_t bytes) {
  sqlite3_file& log = handle(SQLITE_FCNTL_JOURNAL_POINTER);
  sqlite3_int64 size = 0;
  errno = 0;
  check(log.pMethods->xFileSize(&log, &size));
  if (size > bytes) check(log.pMethods->xTruncate(&log, bytes));
  check(log.pMethods->xSync(&log, SQLITE_SYNC_NORMAL));
}

void SqliteConnection::buffer_log() {
  log_buffer_ = std::make_unique<SqliteWriteBuffer>(handle(SQLITE_FCNTL_JOURNAL_POINTER));
}

sqlite3_file& SqliteConnection::handle(int which) {
  sqlite3_file* file = nullptr;
  check(sqlite3_file_control(db_.get(), "main", which, static_cast<void*>(&file)));
  return *file;
}

bool SqliteConnection::checkpoint(int descriptor) {
  // Beside a reader it may stop early. It then counts its pages as written, though it has not
  // synced.
  sqlite3_file& file = handle(SQLITE_FCNTL_FILE_POINTER);
  std::optional<SqliteWriteBuffer> buffer;
  if (shared_with_readers_.use_count() == 1) buffer.emplace(file, descriptor);
  int pages = 0;
  int copied = 0;
  errno = 0;
  const int code =
      sqlite3_wal_checkpoint_v2(db_.get(), "main", SQLITE_CHECKPOINT_PASSIVE, &pages, &copied);
  if (buffer) check(buffer->detach(file));
  if (code == SQLITE_FULL) return false;
  check(code);
  return copied == pages;
}

void SqliteConnection::shrink_files() {
  errno = 0;
  const int code =
      sqlite3_wal_checkpoint_v2(db_.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  if (code == SQLITE_FULL || code == SQLITE_BUSY) return;
  check(code);
  const std::int64_t bytes = number("PRAGMA page_count") * number("PRAGMA page_size");
  sqlite3_file& file = handle(SQLITE_FCNTL_FILE_POINTER);
  check(file.pMethods->xTruncate(&file, bytes));
}

void SqliteConnection::count_log_pages(int& pages) {
  const auto note = [](void* target, sqlite3* /*db*/, const char* /*name*/, int count) {
    *static_cast<int*>(target) = count;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(db_.get(), note, &pages);
}

void SqliteConnection::checkpoint_on_close(bool enabled) {
  sqlite3_db_config(db_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, enabled ? 0 : 1, nullptr);
}

void SqliteConnection::refuse(std::string_view what) const {
  throw StoreRefused(fmt::format("the store {} {}", file_.string(), what));
}

void SqliteConnection::refuse_damaged(std::string_view cause) {
  // Where the log is empty, closing writes nothing and only tidies that file away.
  checkpoint_on_close(!has_log());
  refuse(fmt::format(
      "is damaged or not drainq's ({}); move its folder aside, and restore a backup into a new one",
      cause));
}

void SqliteConnection::throw_disk_full() const {
  throw DiskFull(fmt::format("cannot use the store {}: the disk is full", file_.string()));
}

void SqliteConnection::check(int code) {
  if (code == SQLITE_OK) return;
  // sqlite3_system_errno() misses the failures of a commit.
  const int system_error = errno;
  constexpr int primary_mask = 0xff;
  const int primary = code & primary_mask;
  std::string cause = sqlite3_errstr(code);
  switch (primary) {
    case SQLITE_ERROR:  // Our statements are fixed, so it is the schema that is wrong.
      refuse_damaged(sqlite3_errmsg(db_.get()));
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      refuse_damaged(cause);
    case SQLITE_FULL:
      throw_disk_full();
    case SQLITE_BUSY:
      cause = "another program has it open";
      break;
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
      if (system_error != 0) cause += ": " + std::generic_category().message(system_error);
      break;
    default:
      break;
  }
  throw StoreError(fmt::format("cannot use the store {}: {}", file_.string(), cause));
}

}  // namespace drainq::producer
