#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "producer/store/sqlite_log_survey.h"
#include "producer/store/sqlite_write_buffer.h"
#include "producer/store/store.h"

namespace drainq::producer {

class DiskFull : public StoreError {
 public:
  using StoreError::StoreError;
};

// One connection to a database file. Its failures are StoreError or StoreRefused.
class SqliteConnection {
 public:
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };
  using Statement = std::unique_ptr<sqlite3_stmt, Finalize>;

  // Reads nothing yet.
  SqliteConnection(std::filesystem::path file, std::string vfs);

  // Another connection to the same file, which cannot write.
  [[nodiscard]] SqliteConnection reader() const;

  Statement prepare(const std::string& sql);

  // Whether the statement has another row.
  bool step(sqlite3_stmt* statement);

  void execute(const std::string& sql);

  // The first column of the first row.
  std::string text(const std::string& sql);
  std::int64_t number(const std::string& sql) { return std::stoll(text(sql)); }

  [[nodiscard]] bool in_transaction() const { return sqlite3_get_autocommit(db_.get()) == 0; }
  [[nodiscard]] bool has_table(std::string_view name);

  // These two look at the files without SQLite's recovery, which may change them.
  [[nodiscard]] bool has_log() const;
  bool header_names_log();

  // These three need the write-ahead log to be open.
  LogSurvey survey_log();
  void cut_log(std::int64_t bytes);
  void buffer_log();  // Only once.

  // Copies the write-ahead log into the file and syncs both, as far as snapshots and the disk's
  // room allow. Returns whether that was all of it. With a `descriptor` of the file it is quicker,
  // and the caller must sync that before it commits or closes.
  bool checkpoint(int descriptor = -1);

  // Does the same, and gives back the log's room and what allocate() took in vain, unless a
  // snapshot is open.
  void shrink_files();

  // Sets `pages` after each commit, in place of the checkpoints that SQLite would take by itself.
  void count_log_pages(int& pages);

  // Whether closing does the same and then removes the log. At first it does not.
  void checkpoint_on_close(bool enabled);

  // Throws StoreRefused. The message is "the store FILE " and then `what`.
  [[noreturn]] void refuse(std::string_view what) const;
  [[noreturn]] void refuse_damaged(std::string_view cause);

  [[noreturn]] void throw_disk_full() const;

 private:
  sqlite3_file& handle(int which);
  void check(int code);

  std::filesystem::path file_;
  std::string vfs_;
  std::shared_ptr<int> shared_with_readers_ = std::make_shared<int>();
  std::unique_ptr<SqliteWriteBuffer> log_buffer_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> db_{nullptr, sqlite3_close_v2};
};

}  // namespace drainq::producer
