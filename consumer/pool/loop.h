#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/net/address.h"
#include "common/net/credentials.h"
#include "common/os/descriptor.h"
#include "common/os/signals.h"
#include "consumer/handlers/cleanup_process.h"
#include "consumer/pool/pool.h"
#include "drainq/consumer.h"

namespace drainq::consumer {

// Where one producer is reached.
struct Producer {
  std::string label;
  Address jobs;
  Address results;
};

// Any thread can raise it, for good, and any number can wait for that.
class Flag {
 public:
  void raise() {
    if (!raised_.exchange(true)) wakeup_.notify();
  }
  [[nodiscard]] bool raised() const { return raised_; }
  [[nodiscard]] int fd() const { return wakeup_.fd(); }

 private:
  std::atomic<bool> raised_ = false;
  Wakeup wakeup_;
};

struct PoolHealth {
  bool healthy = false;
  std::string trouble;

  bool operator==(const PoolHealth&) const = default;
};

// What the loops of one consumer share. They drain together, and the first speaks for them all.
struct LoopGroup {
  ConsumerOptions options;
  std::vector<Producer> producers;
  std::optional<Credentials> credentials;
  Flag drain;
  Flag end_grace;
  std::mutex health_mutex;
  std::vector<PoolHealth> health;  // By loop.
};

// Runs a loop for each pool, the first on this thread, until all have drained. Returns the worst
// exit code, and the least max_wait. `signals` and `cleanup` may be null.
Actions run_loops(LoopGroup& loops, std::deque<Pool>& pools, Signals* signals,
                  const CleanupProcess* cleanup);

}  // namespace drainq::consumer
