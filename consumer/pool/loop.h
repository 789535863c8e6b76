#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <zmq.hpp>

#include "common/net/address.h"
#include "common/net/credentials.h"
#include "common/net/link.h"
#include "common/os/descriptor.h"
#include "common/os/signals.h"
#include "consumer/handlers/cleanup_process.h"
#include "consumer/pool/pool.h"

namespace drainq::consumer {

// Where one producer is reached.
struct Producer {
  std::string label;
  Address jobs;
  Address results;
};

struct LoopOptions {
  std::vector<Producer> producers;
  std::optional<Credentials> credentials;
  // Called when either changes, and about once a second.
  std::function<void(bool healthy, std::string_view trouble)> on_health;
  bool quiet = false;  // Another loop tells the user how the connection is.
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

// The loops of one consumer drain together.
struct DrainRequest {
  Flag begin;
  Flag end_grace;
};

// Carries messages between the sockets and the core, and tells the user how the connection is.
class Loop {
 public:
  // `signals` and `cleanup` may be null.
  Loop(const LoopOptions& options, Pool& pool, DrainRequest& drain_request, Signals* signals,
       const CleanupProcess* cleanup);

  // Returns the last turn's actions, which have the exit code.
  Actions run();

 private:
  using Clock = std::chrono::steady_clock;

  void wait(Time max_wait);
  void feed(Core& core, Time now);
  void act(const Actions& actions);
  void tell_absence() const;
  void narrate(const Pool::Turn& turn);
  void take_up_new_key();
  void voice_complaints();

  const LoopOptions& options_;
  std::optional<Credentials> credentials_ = options_.credentials;
  Pool& pool_;
  DrainRequest& drain_request_;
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
  bool healthy_ = false;
  std::string trouble_;
  Clock::time_point health_told_at_;
  std::optional<Clock::time_point> unexplained_since_;  // Out of touch, and not yet said.
  std::vector<std::string> complaints_;  // The latest for each producer, so as not to repeat it.
};

}  // namespace drainq::consumer
