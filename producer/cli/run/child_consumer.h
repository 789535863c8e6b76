#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/os/descriptor.h"
#include "common/pinned.h"

namespace drainq::cli {

// The `drainq-consumer` of a `run`. A terminal's signals do not reach it, but Ctrl-Z suspends it
// and its jobs with this process. It is killed when the thread that made it ends, however that
// happens. One may exist at a time.
class ChildConsumer : Pinned {
 public:
  explicit ChildConsumer(std::vector<std::string> arguments);
  ~ChildConsumer();  // Stops its handlers, and waits for it.

  void drain() const;
  void stop_handlers() const;  // After drain().

  // Readable once it has ended.
  [[nodiscard]] int fd() const { return ended_.fd(); }

  // Empty while it runs. 128 plus the signal, if one ended it.
  [[nodiscard]] std::optional<int> exit_code() const;

 private:
  pid_t pid_ = 0;  // Reaped only by the destructor, so it names no other process until then.
  Wakeup ended_;
  std::thread watcher_;
};

}  // namespace drainq::cli
