#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "common/pinned.h"
#include "consumer/core/core.h"
#include "consumer/core/job.h"
#include "consumer/handlers/cleanup_process.h"
#include "consumer/handlers/program.h"
#include "drainq/job.pb.h"

namespace drainq::consumer {

class StepServer;

inline Time steady_time() { return std::chrono::steady_clock::now().time_since_epoch(); }

// How a handler reaches the pool, from any thread.
class Host {
 public:
  struct Unlock {
    void operator()(Core* /*core*/) const { host->unlock(); }
    Host* host;
  };
  using LockedCore = std::unique_ptr<Core, Unlock>;

  // Holds the pool's lock while the pointer lives, and then wakes the loop if the core wants a
  // turn.
  virtual LockedCore core() = 0;

  // Ends a job that was given to a BackgroundHandler, which may at once be given the slot's next
  // job.
  virtual void finish(std::size_t slot, wire::Run run) = 0;

 protected:
  ~Host() = default;
  virtual void unlock() = 0;
};

// The first few, for messages.
std::string name_queues(std::span<const std::string> queues);

// Where a handler works.
struct HandlerSetup {
  Host& host;
  std::size_t slots;
  std::size_t handler;
  std::span<const std::string> queues;  // All of the consumer's, for Job::queue.
  std::span<const std::string> served;  // This handler's.

  [[nodiscard]] std::string name() const { return name_queues(served); }
};

// Runs the jobs of some queues. A run ends with INTERRUPTED if its `stop` cut it short.
class Handler : Pinned {
 public:
  virtual ~Handler() = default;

  // Whether it has ever been ready for a job.
  [[nodiscard]] virtual bool has_started() const { return true; }

  // No job is running or will come. The destructor may wait until `deadline`.
  virtual void close(std::chrono::steady_clock::time_point /*deadline*/) {}
};

// One that takes a thread of the pool for each running job.
class BlockingHandler : public Handler {
 public:
  virtual wire::Run run(std::size_t slot, Job& job, const std::stop_token& stop) = 0;
};

// A job in its slot.
struct Assignment {
  std::size_t slot = 0;
  Job job;
  std::stop_token stop;
};

// One that has threads of its own, and tells the host when a job has ended.
class BackgroundHandler : public Handler {
 public:
  // Called under the pool's lock, so it neither waits nor calls the host. Returns false if the
  // job has to wait for a process.
  virtual bool start(Assignment assignment) = 0;
  // Hands back the jobs that wait so: those that are to stop, or `all`.
  virtual void give_back_waiting(bool all) = 0;
};

// Calls a C++ function for each job.
std::unique_ptr<Handler> make_function_handler(const HandlerSetup& setup, HandlerFunction function);

// Starts a process for each job. If that cannot be done the fault is not the job's: it goes back,
// and the handler takes no more until its program looks fit again. `entries` has one for each slot.
std::unique_ptr<Handler> make_command_handler(const HandlerSetup& setup, Program program,
                                              const CleanupProcess& cleanup,
                                              std::span<CleanupProcess::Entry> entries,
                                              std::shared_ptr<StepServer> steps);

// The growing pauses between tries at a program that does not start.
class Backoff {
 public:
  std::chrono::milliseconds lengthen();
  void reset() { delay_ = {}; }
  // Returns false if `stop` came.
  static bool pause(std::chrono::milliseconds delay, const std::stop_token& stop);

 private:
  std::chrono::milliseconds delay_{};
};

wire::Run succeeded(std::string output);  // Unless it is past the limit.
// `scope` is "job", "tenant" or "queue". If either cannot be read, the attempt fails and says so.
wire::Run snoozed(std::string_view duration, std::string_view scope);
wire::Run output_too_large();
wire::Run checkpoint_too_large();

}  // namespace drainq::consumer
