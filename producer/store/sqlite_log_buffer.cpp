#include "producer/store/sqlite_log_buffer.h"

#include <algorithm>
#include <cstddef>
#include <iterator>

#include "common/limits.h"

namespace drainq::producer {
namespace {

// SQLite's Unix files take less than 128 KiB at a time.
constexpr std::size_t log_buffer_bytes = 124 * limits::kib;
constexpr sqlite3_int64 largest_grown_log = 6 * limits::mib;

}  // namespace

template <auto method, class... Arguments>
int SqliteLogBuffer::after_flush(sqlite3_file* log, Arguments... arguments) {
  const int code = of(log).flush(log);
  return code == SQLITE_OK ? (of(log).real_->*method)(log, arguments...) : code;
}

// Closing drops what is pending: it belongs to no commit.
SqliteLogBuffer::SqliteLogBuffer(sqlite3_file& log)
    : sqlite3_io_methods(*log.pMethods), real_(log.pMethods) {
  pending_.reserve(log_buffer_bytes);
  xWrite = write;
  xRead = after_flush<&sqlite3_io_methods::xRead>;
  xSync = sync;
  xTruncate = after_flush<&sqlite3_io_methods::xTruncate>;
  xFileSize = after_flush<&sqlite3_io_methods::xFileSize>;
  log.pMethods = this;
}

SqliteLogBuffer& SqliteLogBuffer::of(sqlite3_file* log) {
  return *static_cast<SqliteLogBuffer*>(const_cast<sqlite3_io_methods*>(log->pMethods));
}

int SqliteLogBuffer::write(sqlite3_file* log, const void* bytes, int size, sqlite3_int64 offset) {
  SqliteLogBuffer& self = of(log);
  if (offset != self.offset_ + std::ssize(self.pending_) ||
      self.pending_.size() + size > log_buffer_bytes) {
    if (const int code = self.flush(log); code != SQLITE_OK) return code;
    self.offset_ = offset;
  }
  self.pending_.append(static_cast<const char*>(bytes), size);
  return SQLITE_OK;
}

int SqliteLogBuffer::sync(sqlite3_file* log, int flags) {
  SqliteLogBuffer& self = of(log);
  const sqlite3_int64 written_to = self.offset_ + std::ssize(self.pending_);
  if (const int code = self.flush(log); code != SQLITE_OK) return code;
  self.grow_ahead(log, written_to);
  return self.real_->xSync(log, flags);
}

// Doubles a log that has just grown, with zeros, which SQLite takes for its end. No commit depends
// on that, so on a full disk it just stops.
void SqliteLogBuffer::grow_ahead(sqlite3_file* log, sqlite3_int64 written_to) {
  sqlite3_int64 size = 0;
  if (real_->xFileSize(log, &size) != SQLITE_OK || size != written_to) return;
  if (size > largest_grown_log) return;
  const std::string zeros(std::min<std::size_t>(size, log_buffer_bytes), '\0');
  for (sqlite3_int64 end = size; end < 2 * size; end += std::ssize(zeros)) {
    if (real_->xWrite(log, zeros.data(), static_cast<int>(zeros.size()), end) != SQLITE_OK) return;
  }
}

int SqliteLogBuffer::flush(sqlite3_file* log) {
  if (pending_.empty()) return SQLITE_OK;
  const int code = real_->xWrite(log, pending_.data(), static_cast<int>(pending_.size()), offset_);
  pending_.clear();
  return code;
}

}  // namespace drainq::producer
