// Submits jobs to a drainq producer and waits for them. Link drainq::client.
//
//   drainq::client::Client client;
//   std::cout << client.call("thumbs", "cat.jpg").output;
#pragma once

#include <drainq/error.h>
#include <drainq/job_options.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace drainq::client {

struct ClientOptions {
  std::string connect = "127.0.0.1:7750";  // Several, separated by commas, for standby producers.
  std::filesystem::path credentials;       // client.key, if the producer has keys.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds{30};
};

struct BatchOptions {
  std::string name;     // Random if empty.
  bool resume = false;  // If the name is in use, check what is stored and add only the rest.
  std::uint64_t max_failures = 0;  // Cancel the waiting jobs once so many have failed. 0: never.
  std::optional<Parent> parent;    // The jobs are its children. Not with `name` or `resume`.
};

// For a single duplicate, `batch` and `id` are those of the job that has the key.
struct Receipt {
  std::string batch;
  std::uint64_t id = 0;  // Of the first job.
  std::uint64_t accepted = 0;
  std::uint64_t duplicates = 0;
};

enum class State : std::uint8_t { waiting, running, succeeded, failed, cancelled };

struct Job {
  std::uint64_t id = 0;
  std::string batch;
  std::uint64_t index = 0;  // Its position in the batch's input, from 0.
  std::string queue;
  State state = State::waiting;
  std::uint32_t attempts = 0;

  // Of a final job.
  std::string output;
  std::string error;
  std::string stderr_tail;
  std::optional<int> exit_code;
};

// Which jobs are meant. The filters combine, and one that is empty is none.
struct Search {
  std::string queue;
  std::string batch;          // Not together with `queue`.
  std::vector<State> states;  // [all that the action can take; for a retry, failed]
  std::string cause;          // Of the job's last error. See FailureGroup.
  std::string error;          // That error contains this.
  std::string payload;        // The payload contains this.
  std::string tenant;
  std::string group;
  std::string consumer;  // Where it runs, or last ran.
  std::string release;
};

// Failed jobs whose errors differ only in ids, numbers and paths.
struct FailureGroup {
  std::string cause;
  std::uint64_t count = 0;
  std::string error;  // The example's.
  std::uint64_t example = 0;
  std::chrono::system_clock::time_point first_seen;
  std::chrono::system_clock::time_point last_seen;
};

// The consumers of a name, or else of a release.
struct Consumers {
  std::string name;
  std::string release;
};

// A job that the producer submits again and again. Give either `cron` or `every`.
struct Schedule {
  enum class Missed : std::uint8_t { latest, all, skip };   // What follows downtime.
  enum class Overlap : std::uint8_t { skip, wait, allow };  // If the last job has not ended.

  std::string name;
  std::string queue;
  std::string cron;
  std::string tz;  // [UTC] An IANA name, for `cron`.
  std::optional<std::chrono::milliseconds> every;
  Missed missed = Missed::latest;
  Overlap overlap = Overlap::skip;
  std::string payload;
  JobOptions options;  // With no key, debounce, fixed time, trace context or dependency.
};

struct ScheduleStatus {
  std::string name;
  std::string queue;
  bool paused = false;
  std::optional<std::chrono::system_clock::time_point> next_at;
  std::optional<std::chrono::system_clock::time_point> succeeded_at;
  std::optional<std::chrono::milliseconds> overdue;
  std::uint64_t last_job = 0;  // 0 before the first.
  std::string owner;           // The application that declares it, if one does.
};

// A wait was ended by its stop token. The jobs carry on.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

// Every call rides out a restart of the producer without storing anything twice. It throws
// UnavailableError after `connect_timeout` without one, and UsageError for bad arguments or an
// unknown job or batch. A job that fails is a result, not an exception.
//
// One thread at a time may use a Client.
class Client {
 public:
  explicit Client(const ClientOptions& options = {});
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;

  // These return once the jobs are synced to the producer's disk.
  Receipt submit(std::string_view queue, std::string_view payload, const JobOptions& options = {});
  Receipt submit_batch(std::string_view queue, std::span<const std::string> payloads,
                       const JobOptions& options = {}, const BatchOptions& batch = {});

  // Submits one job and waits until it is final, in one round trip.
  Job call(std::string_view queue, std::string_view payload, const JobOptions& options = {},
           const std::stop_token& stop = {});

  // The job as it is now.
  Job job(std::uint64_t id);
  Job job(std::string_view queue, std::string_view idempotency_key);

  // The job once it is final.
  Job wait(std::uint64_t id, const std::stop_token& stop = {});

  // Passes each job of `batch` to `visit` once it is final, in the order submitted, and returns
  // after the last. `visit` may use this Client.
  void results(std::string_view batch, const std::function<void(Job)>& visit,
               const std::stop_token& stop = {});

  // Cancels a waiting job, or stops a running one. A final job is left as it is.
  void cancel(std::uint64_t id);

  // Adds to the signals of a job that has not ended, once.
  void signal(std::uint64_t id, std::string_view name, std::string_view value = {});

  // Creates it or changes it. Repeating this does not move its next time.
  ScheduleStatus set_schedule(const Schedule& schedule);
  ScheduleStatus schedule(std::string_view name);
  std::vector<ScheduleStatus> schedules();
  std::uint64_t run_schedule(std::string_view name);  // Makes a job now, and returns its id.
  void pause_schedule(std::string_view name);
  void resume_schedule(std::string_view name);
  void remove_schedule(std::string_view name);  // It need not exist.

  // Passes each job that matches to `visit`, by id, without its output and stderr.
  void list(const Search& search, const std::function<void(Job)>& visit,
            const std::stop_token& stop = {});

  // These return how many jobs they changed. `search` needs more than its `states`.
  std::uint64_t retry(const Search& search, std::string_view from_step = {});
  std::uint64_t cancel_all(const Search& search);

  // The 1,000 largest groups at most, the largest first.
  std::vector<FailureGroup> failures(
      std::string_view queue = {}, std::optional<std::chrono::system_clock::time_point> since = {});

  // Passes the job's stderr so far to `visit`, and with `follow` the rest, until the job is final.
  void logs(std::uint64_t id, const std::function<void(std::string_view)>& visit,
            bool follow = false, const std::stop_token& stop = {});

  // They get no more jobs until undrain() or their restart. With `wait` it returns once they have
  // none. Both return how many consumers were meant.
  std::size_t drain(const Consumers& consumers, bool wait = false,
                    const std::stop_token& stop = {});
  std::size_t undrain(const Consumers& consumers);

  // These remove it with its jobs, stopping those that run. A stop ends only the wait for that.
  void delete_queue(std::string_view queue, const std::stop_token& stop = {});
  void delete_batch(std::string_view batch, const std::stop_token& stop = {});

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace drainq::client
