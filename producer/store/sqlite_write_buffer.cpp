#include "producer/store/sqlite_write_buffer.h"

#include <fcntl.h>

#include <algorithm>
#include <cstddef>
#include <iterator>

#include "common/limits.h"

namespace drainq::producer {
namespace {

// SQLite's Unix files take less than 128 KiB at a time.
constexpr std::size_t write_buffer_bytes = 124 * limits::kib;
constexpr sqlite3_int64 largest_grown_log = 6 * limits::mib;

}  // namespace

template <auto method, class... Arguments>
int SqliteWriteBuffer::after_flush(sqlite3_file* file, Arguments... arguments) {
  const int code = of(file).flush(file);
  return code == SQLITE_OK ? (of(file).real_->*method)(file, arguments...) : code;
}

// Closing drops what is pending: it belongs to no commit.
SqliteWriteBuffer::SqliteWriteBuffer(sqlite3_file& log) : SqliteWriteBuffer(log, -1) {
  xSync = sync_log;
}

SqliteWriteBuffer::SqliteWriteBuffer(sqlite3_file& database, int descriptor)
    : sqlite3_io_methods(*database.pMethods), real_(database.pMethods), descriptor_(descriptor) {
  pending_.reserve(write_buffer_bytes);
  xWrite = write;
  xRead = after_flush<&sqlite3_io_methods::xRead>;
  xSync = after_flush<&sqlite3_io_methods::xSync>;
  if (descriptor >= 0) xSync = [](sqlite3_file* file, int) { return of(file).flush(file); };
  xTruncate = [](sqlite3_file* file, sqlite3_int64 size) {
    of(file).known_size_ = 0;
    return after_flush<&sqlite3_io_methods::xTruncate>(file, size);
  };
  xFileSize = after_flush<&sqlite3_io_methods::xFileSize>;
  database.pMethods = this;
}

int SqliteWriteBuffer::detach(sqlite3_file& database) {
  database.pMethods = real_;
  return flush(&database);
}

SqliteWriteBuffer& SqliteWriteBuffer::of(sqlite3_file* file) {
  return *static_cast<SqliteWriteBuffer*>(const_cast<sqlite3_io_methods*>(file->pMethods));
}

int SqliteWriteBuffer::write(sqlite3_file* file, const void* bytes, int size,
                             sqlite3_int64 offset) {
  SqliteWriteBuffer& self = of(file);
  if (offset != self.offset_ + std::ssize(self.pending_) ||
      self.pending_.size() + size > write_buffer_bytes) {
    if (const int code = self.flush(file); code != SQLITE_OK) return code;
    self.offset_ = offset;
  }
  self.pending_.append(static_cast<const char*>(bytes), size);
  return SQLITE_OK;
}

int SqliteWriteBuffer::sync_log(sqlite3_file* log, int flags) {
  SqliteWriteBuffer& self = of(log);
  const sqlite3_int64 written_to = self.offset_ + std::ssize(self.pending_);
  if (const int code = self.flush(log); code != SQLITE_OK) return code;
  self.grow_ahead(log, written_to);
  return self.real_->xSync(log, flags);
}

// Doubles a log that has just grown, with zeros, which SQLite takes for its end. No commit depends
// on that, so on a full disk it just stops.
void SqliteWriteBuffer::grow_ahead(sqlite3_file* log, sqlite3_int64 written_to) {
  // Once a file's status is read, Linux gives its next write a new time, which must be synced too.
  if (written_to <= known_size_ || real_->xFileSize(log, &known_size_) != SQLITE_OK) return;
  const sqlite3_int64 size = known_size_;
  if (size != written_to) return;
  if (size > largest_grown_log) return;
  const std::string zeros(std::min<std::size_t>(size, write_buffer_bytes), '\0');
  for (sqlite3_int64 end = size; end < 2 * size; end += std::ssize(zeros)) {
    if (real_->xWrite(log, zeros.data(), static_cast<int>(zeros.size()), end) != SQLITE_OK) return;
  }
}

int SqliteWriteBuffer::flush(sqlite3_file* file) {
  if (pending_.empty()) return SQLITE_OK;
  const int code = real_->xWrite(file, pending_.data(), static_cast<int>(pending_.size()), offset_);
  unstarted_bytes_ += pending_.size();
  pending_.clear();
  if (code == SQLITE_OK && descriptor_ >= 0 && unstarted_bytes_ >= limits::mib) {
    unstarted_bytes_ = 0;
    ::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);  // The sync reports any failure.
  }
  return code;
}

}  // namespace drainq::producer
