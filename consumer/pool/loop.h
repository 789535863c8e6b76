#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <vector>
#include <zmq.hpp>

#include "common/net/address.h"
#include "common/net/credentials.h"
#include "common/net/link.h"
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

// Carries messages between the sockets and the core, and tells the user how the connection is.
class Loop {
 public:
  // `signals` and `cleanup` may be null.
  Loop(LoopGroup& group, std::size_t number, Pool& pool, Signals* signals,
       const CleanupProcess* cleanup);

  // Returns the last turn's actions, which have the exit code.
  Actions run();

 private:
  using Clock = std::chrono::steady_clock;

  void wait(Time max_wait);
  void feed(Core& core, Time now);
  void act(const Actions& actions);
  void tell_absence() const;
  void tell_health();
  void narrate(const Pool::Turn& turn);
  void take_up_new_key();
  void voice_complaints();

  LoopGroup& group_;
  std::size_t number_;
  bool speaks_ = number_ == 0;
  std::optional<Credentials> credentials_ = group_.credentials;
  Pool& pool_;
  Signals* signals_;
  const CleanupProcess* cleanup_;

  zmq::context_t context_;
  std::size_t producer_ = 0;
  ProducerUser producer_user_;
  std::optional<Link> jobs_;
  std::optional<Link> results_;

  // Read before the pool's lock is taken, and fed to the core under it.
  std::vector<Link::Event> jobs_events_;
  std::vector<Link::Event> results_events_;
  std::vector<wire::ToConsumer> messages_;
  std::vector<wire::Acknowledgement> acknowledgements_;
  bool draining_ = false;
  bool grace_ended_ = false;
  std::optional<std::size_t> drain_began_with_;  // So many running jobs; until it is logged.

  bool in_touch_ = false;
  bool connected_ = false;  // On both sockets.
  PoolHealth health_;
  std::string told_trouble_;
  Clock::time_point health_told_at_;
  std::optional<Clock::time_point> unexplained_since_;  // Out of touch, and not yet said.
  std::vector<std::string> complaints_;  // The latest for each producer, so as not to repeat it.
};

}  // namespace drainq::consumer
