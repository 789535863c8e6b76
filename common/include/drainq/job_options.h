// The options of a job, for drainq::client.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace drainq::client {

// Once all its prerequisites have ended, a job runs if all succeeded, if any did not, or anyway.
enum class When : std::uint8_t { succeeded, failed, ended };

// What is left unset takes the default in brackets.
struct JobOptions {
  std::optional<std::uint32_t> attempts;                    // [10]
  std::optional<std::chrono::milliseconds> backoff;         // [5 s] It doubles with each attempt.
  std::optional<std::chrono::milliseconds> max_backoff;     // [1 h]
  std::optional<std::chrono::milliseconds> job_timeout;     // [none]
  std::optional<std::int32_t> priority;                     // [0] Higher goes first.
  std::optional<std::chrono::milliseconds> delay;           // [none] Not together with `at`.
  std::optional<std::chrono::system_clock::time_point> at;  // [now]
  std::string idempotency_key;                              // [none] For a single payload.
  std::string group;  // [none] A group's jobs run one at a time, in order.

  std::string tenant;    // [none] Tenants share the queue's slots evenly.
  std::string debounce;  // [none] A job that waits with this key takes this payload and delay.
  std::optional<std::chrono::milliseconds> max_delay;  // [ten times `delay`] Of a debounced job.
  std::optional<std::chrono::milliseconds> expires;    // [never] Not together with `expires_at`.
  std::optional<std::chrono::system_clock::time_point> expires_at;
  std::string traceparent;  // [none] A W3C trace context.

  std::vector<std::uint64_t> after_jobs;  // These two are its prerequisites, which must exist.
  std::vector<std::string> after_batches;
  When when = When::succeeded;
  bool with_results = false;  // Its handler gets their results.

  std::map<std::string, std::string> headers;  // [none] Up to 8 KiB of UTF-8, for its handler.
  bool at_most_once = false;  // A run that is lost, times out or is interrupted fails the job.
};

// Makes a batch the children of a running job. JobContext::submit() gives it.
struct Parent {
  std::uint64_t job = 0;
  std::uint64_t lease = 0;
  std::string step;
  std::string batch;
};

}  // namespace drainq::client
