#pragma once

#include <sqlite3.h>

#include <cstddef>
#include <string>

#include "common/pinned.h"

namespace drainq::producer {

// SQLite writes each page with a system call, or two for its log. This joins adjacent writes until
// the file is next used in any other way. Whatever ends with a sync still sees every failure.
class SqliteWriteBuffer : sqlite3_io_methods, Pinned {
 public:
  // For a log. It takes the place of the file's methods, and must live until that is closed.
  // Syncing a file that grew takes twice as long, so the log also grows in few large steps.
  explicit SqliteWriteBuffer(sqlite3_file& log);

  // For the database during a checkpoint, until detach(). Through its `descriptor`, the disk is
  // set to work while more is being written. With one, the sync is left to the caller.
  SqliteWriteBuffer(sqlite3_file& database, int descriptor);
  int detach(sqlite3_file& database);  // Returns the code of its last write.

 private:
  static SqliteWriteBuffer& of(sqlite3_file* file);
  static int write(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset);

  static int sync_log(sqlite3_file* log, int flags);

  template <auto method, class... Arguments>
  static int after_flush(sqlite3_file* file, Arguments... arguments);

  int flush(sqlite3_file* file);
  void grow_ahead(sqlite3_file* log, sqlite3_int64 written_to);

  const sqlite3_io_methods* real_;
  int descriptor_;
  std::string pending_;
  sqlite3_int64 offset_ = 0;
  sqlite3_int64 known_size_ = 0;     // The log has at least this.
  std::size_t unstarted_bytes_ = 0;  // Written, and not on their way to the disk.
};

}  // namespace drainq::producer
