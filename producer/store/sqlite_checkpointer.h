#pragma once

#include <cstdint>
#include <future>
#include <optional>

#include "producer/store/sqlite_connection.h"

namespace drainq::producer {

// Copies the write-ahead log into the file beside the commits, which would otherwise wait for that
// a third of the time under load. The log only starts again from its top once the copying has
// caught up, so when it has grown long the writer does the last of it.
class SqliteCheckpointer {
 public:
  // `file` is a descriptor of the database.
  SqliteCheckpointer(SqliteConnection& writer, int file);
  ~SqliteCheckpointer();
  SqliteCheckpointer(const SqliteCheckpointer&) = delete;
  SqliteCheckpointer& operator=(const SqliteCheckpointer&) = delete;
  SqliteCheckpointer(SqliteCheckpointer&&) = delete;
  SqliteCheckpointer& operator=(SqliteCheckpointer&&) = delete;

  // Both throw StoreError if the copying has failed.
  void committed(std::int64_t store_pages);
  void wait();

 private:
  void copy();

  SqliteConnection& writer_;
  int file_;
  std::optional<SqliteConnection> own_;
  int log_pages_ = 0;
  int copied_pages_ = 0;
  std::future<void> copying_;
};

}  // namespace drainq::producer
