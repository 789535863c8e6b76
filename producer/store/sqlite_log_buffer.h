#pragma once

#include <sqlite3.h>

#include <string>

#include "common/pinned.h"

namespace drainq::producer {

// SQLite writes each page to its log with two system calls. This joins adjacent writes until the
// file is next used in any other way. A commit ends with a sync, so it still sees every failure.
//
// Syncing a file that grew takes twice as long, so the log also grows in few large steps.
class SqliteLogBuffer : sqlite3_io_methods, Pinned {
 public:
  // Takes the place of `log`'s methods, and must live until it is closed.
  explicit SqliteLogBuffer(sqlite3_file& log);

 private:
  static SqliteLogBuffer& of(sqlite3_file* log);
  static int write(sqlite3_file* log, const void* bytes, int size, sqlite3_int64 offset);

  static int sync(sqlite3_file* log, int flags);

  template <auto method, class... Arguments>
  static int after_flush(sqlite3_file* log, Arguments... arguments);

  int flush(sqlite3_file* log);
  void grow_ahead(sqlite3_file* log, sqlite3_int64 written_to);

  const sqlite3_io_methods* real_;
  std::string pending_;
  sqlite3_int64 offset_ = 0;
};

}  // namespace drainq::producer
