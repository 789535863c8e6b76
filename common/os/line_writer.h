#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace drainq {

// Writes lines to a descriptor without ever waiting for its reader. Lines that the reader is too
// far behind for are dropped, and a line in their place says how many.
class LineWriter {
 public:
  using DescribeGap = std::function<std::string(std::size_t lines)>;

  LineWriter(int fd, DescribeGap describe_gap);

  // From any thread. `line` includes its end.
  void write(std::string line);

  // Gives the reader `timeout` to catch up.
  void flush(std::chrono::milliseconds timeout);

 private:
  struct Backlog;

  int fd_;
  std::shared_ptr<Backlog> backlog_;  // Shared with a thread that may be stuck, so is never joined.
};

}  // namespace drainq
