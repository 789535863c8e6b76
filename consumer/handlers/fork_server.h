#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <mutex>

namespace drainq::consumer {

// A process that has loaded a handler's code, and makes that handler's processes by forking.
// docs/handlers.md has the protocol.
class ForkServer {
 public:
  // Throws UsageError unless `socket` is one for it. It stays open.
  explicit ForkServer(int socket);

  // Returns a new child of this process, which leads a process group; or 0 if none could be had.
  pid_t fork(std::size_t slot, int channel, int errors);

  // Ends a wait for it, and lets it exit.
  void close();

 private:
  int socket_;
  std::mutex mutex_;
  std::atomic<bool> gone_ = false;
};

}  // namespace drainq::consumer
