#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/limits.h"
#include "drainq/job.pb.h"
#include "producer/core/messages.h"
#include "producer/core/sizes.h"
#include "producer/store/store.h"

namespace drainq::producer {

struct CoreOptions {
  std::chrono::milliseconds consumer_timeout = limits::default_consumer_timeout;
  std::chrono::milliseconds keep = std::chrono::days{7};
  std::uint64_t seed = 1;  // For the jitter of backoffs, and the hash of a new store's names.
  Sizes sizes;
  bool quarantines = true;
};

class Turns;
struct Mail;
struct ProcessState;

// The producer as a state machine: messages and the time go in, and messages come out. It touches
// no socket, thread or clock.
class Core {
 public:
  // Opens the store and recovers from it. Throws StoreRefused; after a StoreError it keeps trying.
  Core(const CoreOptions& options, StoreOpener open_store, ClockReading now);
  ~Core();

  // Applies what has arrived, dispatches, commits, and only then returns what is to be sent.
  // A failed commit is a restart: only refusals come back. Throws StoreRefused.
  std::vector<Outgoing> turn(ClockReading now, std::span<const Incoming> arrived);

  // Tells that one of the last turn's messages could not be sent: its route is gone or full.
  void undeliverable(const Outgoing& message);

  // A client has left: its requests that are being held are dropped.
  void hang_up(const Route& route);

  // All consumers' connections have been closed: they get as long to return as after a restart.
  void expect_consumers_back();

  // "ok", "standby", or why the store fails.
  [[nodiscard]] std::string health() const;

  // How long the next turn may wait if nothing arrives.
  [[nodiscard]] std::chrono::milliseconds next_timeout() const;

  // For the metrics, from whoever has a clock.
  void observe_commit(std::chrono::nanoseconds took);

 private:
  void receive(const Incoming& message, Mail& mail);
  void refuse_work(const Mail& mail);
  template <class Work>
  bool attempt(const Work& work);
  void load();
  void open();

  CoreOptions options_;
  StoreOpener open_store_;
  ClockReading now_;
  std::unique_ptr<ProcessState> process_;
  std::unique_ptr<Turns> turns_;
  std::optional<wire::Refusal> failure_;  // Why the store cannot be written.
  std::chrono::milliseconds next_open_{};
  unsigned tries_ = 0;
  std::vector<Outgoing> unsent_;
};

}  // namespace drainq::producer
