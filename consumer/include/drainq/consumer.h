// Runs jobs from a drainq producer. Link drainq::consumer.
//
//   drainq::Consumer consumer{{.connect = "127.0.0.1:7750"}};
//   consumer.handle("greet", [](std::string name, drainq::JobContext&) { return "hi " + name; });
//   return consumer.run();
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "drainq/error.h"
#include "drainq/job_options.h"

namespace drainq {

struct Signal {
  std::string name;
  std::string value;
};

// What a handler knows about its job, and can say about it. Valid until the handler returns.
class JobContext {
 public:
  [[nodiscard]] virtual std::uint64_t id() const = 0;
  [[nodiscard]] virtual std::string_view queue() const = 0;
  [[nodiscard]] virtual std::uint32_t attempt() const = 0;  // From 1.
  [[nodiscard]] virtual std::uint64_t lease() const = 0;    // Grows with each run: a fencing token.

  // The group is empty if the job has none.
  [[nodiscard]] virtual std::string_view batch() const { return {}; }
  [[nodiscard]] virtual std::string_view group() const { return option("group").text; }
  [[nodiscard]] virtual std::uint32_t max_attempts() const { return 0; }
  [[nodiscard]] virtual std::string_view tenant() const { return option("tenant").text; }
  [[nodiscard]] virtual std::string_view traceparent() const { return option("traceparent").text; }

  [[nodiscard]] virtual std::map<std::string, std::string> headers() const { return {}; }
  [[nodiscard]] virtual std::chrono::system_clock::time_point submitted_at() const { return {}; }

  // Of a schedule's job: the time that it was due.
  [[nodiscard]] virtual std::optional<std::chrono::system_clock::time_point> scheduled_at() const {
    return std::nullopt;
  }

  // Of a job `with_results`: a file with a line of JSON for each of its prerequisite jobs.
  [[nodiscard]] virtual std::filesystem::path results_file() const { return {}; }

  // A stop is requested when the job is cancelled or times out, or a drain's grace ends. Whatever
  // the handler returns or throws after that is dropped; its checkpoint is kept.
  [[nodiscard]] virtual std::stop_token stop_token() const = 0;

  // The last checkpoint that an earlier run of this job saved.
  [[nodiscard]] virtual const std::optional<std::string>& checkpoint() const = 0;

  // Neither waits for the producer. A checkpoint over 1 MiB throws Error.
  virtual void save_checkpoint(std::string checkpoint) = 0;
  virtual void progress(std::string text) = 0;

  // Steps, from any thread: see docs/steps.md. These throw Suspended, and Error if they are misused
  // or the job is to stop. `work` gets the step's key, and what it throws comes out as StepFailed.
  virtual std::string step(std::string_view /*name*/,
                           const std::function<std::string(std::string_view key)>& /*work*/,
                           std::string_view /*undo_queue*/ = {}) {
    has_no_steps();
  }
  virtual void sleep(std::string_view /*name*/, std::chrono::milliseconds /*time*/) {
    has_no_steps();
  }
  // The two waits throw TimedOut.
  virtual Signal wait(std::string_view /*name*/, const std::vector<std::string>& /*signals*/,
                      std::optional<std::chrono::milliseconds> /*timeout*/ = {}) {
    has_no_steps();
  }
  // `submit` is to call Client::submit_batch() with this parent. Returns the batch's name.
  virtual std::string children(std::string_view /*name*/,
                               const std::function<void(const client::Parent&)>& /*submit*/) {
    has_no_steps();
  }
  virtual void wait_for(std::string_view /*name*/, std::string_view /*batch*/,
                        std::optional<std::chrono::milliseconds> /*timeout*/ = {}) {
    has_no_steps();
  }

 protected:
  struct Option {
    std::string_view text;
    std::int64_t number = 0;
  };

  ~JobContext() = default;

  // The value of a job option that handlers are told.
  [[nodiscard]] virtual Option option(std::string_view /*name*/) const { return {}; }

 private:
  [[noreturn]] static void has_no_steps() { throw Error{"this JobContext has no steps"}; }
};

// Throw this to fail a job whatever attempts it has left. Any other exception fails one attempt.
class PermanentFailure : public Error {
 public:
  using Error::Error;
};

// A step's work has thrown, in this run or in one that then went on. what() is that of the cause.
class StepFailed : public Error {
 public:
  using Error::Error;
};

// Unless it is caught, it fails the job for good: another attempt would meet the same.
class TimedOut : public PermanentFailure {
 public:
  using PermanentFailure::PermanentFailure;
};

// The job gives up its slot, and runs again from the top when its wait is over. Let it pass: it is
// no std::exception, and whatever the handler returns after it is dropped.
struct Suspended {};

// Throw this to have the job run again after `time`, at no cost in attempts. With a wider scope,
// the other jobs of its tenant or of its queue wait as long.
class Snooze : public Error {
 public:
  enum class Scope : std::uint8_t { job, tenant, queue };

  explicit Snooze(std::chrono::milliseconds how_long, Scope who = Scope::job)
      : Error("snoozed"), time(how_long), scope(who) {}

  std::chrono::milliseconds time;
  Scope scope;
};

// Returns the job's output. It is called from several threads at once.
using HandlerFunction = std::function<std::string(std::string payload, JobContext& job)>;

// A program as a handler.
struct HandlerCommand {
  std::vector<std::string> arguments;  // The first names the program.
  bool persistent = false;             // Its processes are kept, and get job after job.
  bool literal_braces = false;         // Allow "{}" inside a longer argument, as plain text.
  std::chrono::milliseconds start_timeout = std::chrono::minutes{5};  // If persistent.
  bool channel = false;      // If persistent: it speaks on the socket in DRAINQ_FD.
  unsigned per_process = 0;  // If persistent: jobs at a time in each. 0: one, stopped by signals.
  std::vector<int> descriptors;  // Open ones, from 3, that its processes are to inherit.
  unsigned slots = 0;            // So many of its own, beside those that the other handlers share.

  // If persistent. docs/handlers.md has the rules.
  std::uint64_t max_jobs = 0;    // A process is replaced after so many jobs,
  std::uint64_t max_memory = 0;  // or past so many resident bytes. 0: never.
  bool on_demand = false;        // Processes after the first are started when jobs need them.
  bool own_log = false;  // Its stderr is passed on as it is, and its `log` lines are not logged.
  int fork_server = -1;  // A socket on which to ask for processes, in place of running the program.
};

struct ConsumerOptions {
  std::string connect = "127.0.0.1:7750";  // Several, separated by commas, for standby producers.
  std::string jobs_address;                // In place of PORT+1, one for each of `connect`.
  std::string results_address;             // In place of PORT+2, likewise.
  std::filesystem::path credentials;       // consumer.key, if the producer asks for keys.
  std::string name;                        // A label; the host's name if empty.
  unsigned slots = 0;  // Jobs at a time. 0: the usable CPUs, or what one persistent process takes.
  std::optional<std::chrono::milliseconds> grace = std::chrono::seconds{25};  // None: for ever.

  // While run() runs, SIGTERM and SIGINT drain, and SIGINT during a drain ends the grace. SIGHUP
  // drains too, unless the program ignores or handles it.
  bool handle_signals = true;

  // Called by run()'s thread when the answer changes, and about once a second. Healthy means that
  // the producer was lately heard and that every handler has started and has no trouble. It must
  // not block.
  std::function<void(bool healthy)> on_health;

  // Likewise, when the reason changes for which a handler can run no job. Empty: there is none.
  std::function<void(std::string_view trouble)> on_trouble;

  // A label for this code. Beside a proven release a new one gets few jobs, until it is proven too.
  std::string release;
};

class Consumer {
 public:
  // Throws UsageError, as does handle().
  explicit Consumer(ConsumerOptions options = {});
  ~Consumer();
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;

  // Before run(), once for each queue. `queue` may name several, separated by commas, which then
  // share a persistent handler's processes. All queues share the slots.
  void handle(std::string queue, HandlerFunction function);
  void handle(std::string queue, HandlerCommand command);

  // Works until it has drained, and returns an exit code:
  //   0  every job finished and was acknowledged;
  //   3  reports were left unacknowledged, or the producer turned this consumer away;
  //   4  the grace ran out, and the interrupted jobs were handed back.
  // A thread cannot be killed, so if a function has ignored its stop token to the end of the drain,
  // this ends the process with that code (std::_Exit) instead of returning.
  int run();

  // Takes no more jobs, and makes run() return once the running ones have ended. From any thread.
  void drain();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace drainq
