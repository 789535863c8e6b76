#include "common/os/line_writer.h"

#include <sys/stat.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string_view>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/os/descriptor.h"
#include "common/os/signals.h"

namespace drainq {
namespace {

constexpr std::size_t line_backlog_bytes = limits::mib;

// A closed terminal or a full disk leaves nowhere to complain.
void write_if_possible(int fd, std::string_view line) {
  try {
    write_all(fd, line);
  } catch (const std::system_error&) {
    return;
  }
}

}  // namespace

struct LineWriter::Backlog {
  // One line to a write, so that processes which share a pipe do not cut into each other's.
  [[noreturn]] void work_off(int fd, const DescribeGap& describe_gap) {
    std::unique_lock lock{mutex};
    for (;;) {
      changed.wait(lock, [this] { return !lines.empty(); });
      const std::string& line = lines.front();
      lock.unlock();
      write_if_possible(fd, line);
      lock.lock();
      bytes -= line.size();
      lines.pop_front();
      if (dropped > 0 && bytes <= line_backlog_bytes / 2) {
        bytes += lines.emplace_back(describe_gap(std::exchange(dropped, 0))).size();
      }
      if (lines.empty()) changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> lines;  // The first is being written.
  std::size_t bytes = 0;
  std::size_t dropped = 0;
};

LineWriter::LineWriter(int fd, DescribeGap describe_gap) : fd_(fd) {
  // A file has no reader to wait for, and written at once it has the last line before a crash.
  if (struct stat status{}; ::fstat(fd, &status) != 0 || S_ISREG(status.st_mode)) return;
  backlog_ = std::make_shared<Backlog>();
  start_background_thread([backlog = backlog_, fd, describe = std::move(describe_gap)] {
    backlog->work_off(fd, describe);
  });
}

void LineWriter::write(std::string line) {
  if (!backlog_) return write_if_possible(fd_, line);
  const std::scoped_lock lock{backlog_->mutex};
  if (backlog_->dropped > 0 || backlog_->bytes >= line_backlog_bytes) {
    ++backlog_->dropped;
    return;
  }
  backlog_->bytes += backlog_->lines.emplace_back(std::move(line)).size();
  backlog_->changed.notify_all();
}

void LineWriter::flush(std::chrono::milliseconds timeout) {
  if (!backlog_) return;
  std::unique_lock lock{backlog_->mutex};
  backlog_->changed.wait_for(lock, timeout, [this] { return backlog_->lines.empty(); });
}

}  // namespace drainq
