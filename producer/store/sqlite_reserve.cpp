#include "producer/store/sqlite_reserve.h"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "producer/store/store.h"

namespace drainq::producer {
namespace {

constexpr std::int64_t reserve_step = 64 * limits::kib;
constexpr std::int64_t reserve_headroom = 256 * limits::kib;

// The commit that needs it also moves the journal into the tables, and in a larger store it
// touches more pages.
std::int64_t room_to_erase(std::int64_t store_bytes) {
  constexpr std::int64_t for_journal = 4 * limits::journal_bytes;
  constexpr std::int64_t most = 16 * limits::mib;
  const std::int64_t bytes = std::min({2 * store_bytes, for_journal + store_bytes / 16, most});
  return bytes / reserve_step * reserve_step;
}

std::int64_t room_to_lend(std::int64_t store_bytes) {
  return room_to_erase(store_bytes) / 2 / reserve_step * reserve_step;
}

std::int64_t reserve_for(std::int64_t store_bytes) {
  return room_to_erase(store_bytes) + room_to_lend(store_bytes);
}

// Returns for a lack of room, and throws for any other error.
void expect_no_room(int error, const std::filesystem::path& file) {
  if (error == ENOSPC || error == EDQUOT) return;
  throw StoreError(fmt::format("cannot use the store's file {}: {}", file.string(),
                               std::generic_category().message(error)));
}

}  // namespace

SqliteReserve::SqliteReserve(std::filesystem::path file)
    : path_(std::move(file)),
      file_(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR)) {
  if (!file_) expect_no_room(errno, path_);
}

bool SqliteReserve::hold(std::int64_t store_bytes) {
  const std::int64_t wanted = reserve_for(store_bytes);
  if (!short_ && held_ >= wanted) return true;
  short_ = !grow_to(wanted + (short_ ? reserve_headroom : 0));
  // Some file systems give all or nothing.
  while (held_ < wanted && grow_to(held_ + reserve_step)) {
  }
  shrink_to(std::min(held_, wanted));
  return !short_;
}

bool SqliteReserve::can_lend(std::int64_t bytes, std::int64_t store_bytes) const {
  return bytes <= 0 || held_ - bytes >= room_to_erase(store_bytes);
}

std::int64_t SqliteReserve::lent(std::int64_t store_bytes) const {
  return std::clamp<std::int64_t>(reserve_for(store_bytes) - held_, 0, room_to_lend(store_bytes));
}

void SqliteReserve::give_up() {
  short_ = true;
  shrink_to(0);
}

bool SqliteReserve::grow_to(std::int64_t bytes) {
  if (!file_) return false;
  if (bytes <= held_) return true;
  int error = 0;
  do {
    error = ::posix_fallocate(file_.get(), held_, bytes - held_);
  } while (error == EINTR);
  if (error != 0) {
    expect_no_room(error, path_);
    return false;
  }
  held_ = bytes;
  return true;
}

void SqliteReserve::shrink_to(std::int64_t bytes) {
  if (file_ && ::ftruncate(file_.get(), bytes) != 0) expect_no_room(errno, path_);
  held_ = bytes;
}

}  // namespace drainq::producer
