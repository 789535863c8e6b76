#pragma once

#include <chrono>
#include <cstddef>
#include <stop_token>
#include <string>
#include <string_view>

#include "consumer/core/job.h"
#include "drainq/job.pb.h"

namespace drainq::consumer {

// What a handler can tell the pool, from any thread.
class Host {
 public:
  virtual void checkpoint(std::size_t slot, std::string bytes) = 0;
  virtual void progress(std::size_t slot, std::string text) = 0;
  virtual void set_ready(std::size_t slot, std::size_t queue, bool ready) = 0;
  [[nodiscard]] virtual bool draining() = 0;

 protected:
  ~Host() = default;
};

// Where a handler works.
struct Post {
  Host& host;
  std::size_t slots;
  std::size_t queue;
  std::string queue_name;
};

// Runs the jobs of one queue.
class Handler {
 public:
  Handler() = default;
  virtual ~Handler() = default;
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  Handler(Handler&&) = delete;
  Handler& operator=(Handler&&) = delete;

  // Called by the slot's own thread. It ends with INTERRUPTED if `stop` cut the job short.
  virtual wire::Run run(std::size_t slot, Job& job, const std::stop_token& stop) = 0;

  // Whether it has ever been ready for a job.
  [[nodiscard]] virtual bool has_started() const { return true; }

  // No job is running or will come. The destructor may wait until `deadline`.
  virtual void close(std::chrono::steady_clock::time_point /*deadline*/) {}
};

// How a run ended, with `error` as one short line.
wire::Run ended(wire::Run::End end, std::string_view error = {});

wire::Run succeeded(std::string output);  // Unless it is past the limit.
wire::Run output_too_large();
wire::Run checkpoint_too_large();

}  // namespace drainq::consumer
