#include "producer/store/sqlite_checkpointer.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "producer/store/store.h"

namespace drainq::producer {
namespace {

constexpr int pages_worth_copying = 512;
constexpr std::int64_t least_log_pages = 2048;
constexpr std::int64_t most_log_pages = 8192;

}  // namespace

SqliteCheckpointer::SqliteCheckpointer(SqliteConnection& writer, int file)
    : writer_(writer), file_(file) {
  writer.count_log_pages(log_pages_);
}

SqliteCheckpointer::~SqliteCheckpointer() {
  try {
    wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the log stays, for the next opening.
  }
}

void SqliteCheckpointer::copy() {
  if (!own_) {
    own_.emplace(writer_.twin());
    own_->execute("PRAGMA cache_size = 16; PRAGMA synchronous = FULL; PRAGMA user_version");
  }
  own_->checkpoint();
  // SQLite syncs the file only at the very end, which would leave it all to the writer.
  if (::fdatasync(file_) != 0) {
    throw StoreError("cannot sync the store: " + std::generic_category().message(errno));
  }
}

void SqliteCheckpointer::wait() {
  if (!copying_.valid()) return;
  try {
    copying_.get();
  } catch (const Error&) {
    // SQLite may take pages for copied that are not on the disk. The next opening copies them all.
    writer_.checkpoint_on_close(false);
    throw;
  }
}

void SqliteCheckpointer::committed(std::int64_t store_pages) {
  if (log_pages_ < copied_pages_) copied_pages_ = 0;
  if (log_pages_ >= std::clamp(store_pages / 2, least_log_pages, most_log_pages)) {
    wait();
    writer_.checkpoint();
    copied_pages_ = log_pages_;
  } else if (log_pages_ - copied_pages_ >= pages_worth_copying &&
             (!copying_.valid() ||
              copying_.wait_for(std::chrono::seconds{0}) == std::future_status::ready)) {
    wait();
    copied_pages_ = log_pages_;
    copying_ = std::async(std::launch::async, [this] { copy(); });
  }
}

}  // namespace drainq::producer
