#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "common/os/descriptor.h"
#include "consumer/handlers/child.h"
#include "consumer/handlers/handler.h"
#include "consumer/handlers/stderr_tail.h"

namespace drainq::consumer {

// One process of a persistent handler, and the JSON lines spoken with it. One thread at a time may
// use it, but for watch(), which another may be in meanwhile.
class PersistentProcess {
 public:
  // Throws std::system_error.
  PersistentProcess(const Post& post, std::size_t slot, const Program& program,
                    Guardian::Entry& entry);

  // Waits for {"ready":true}, or until `stop`. Throws Error with the reason if it does not come.
  void await_ready(std::chrono::milliseconds timeout, const std::stop_token& stop);

  wire::Run run(const Job& job, const std::stop_token& stop);

  // Logs its stderr until it exits, or until `stop`.
  void watch(const std::stop_token& stop);

  // Ends its input, and lets it exit until `deadline`. Returns how it ended.
  std::string finish(Child::Clock::time_point deadline);

  [[nodiscard]] bool usable() const { return usable_; }
  // Whether it answered a job, or was stopped through no fault of its own.
  [[nodiscard]] bool proved_itself() const { return proved_itself_; }

 private:
  void pump(Child::Clock::time_point deadline, bool watch_errors);
  std::optional<std::string_view> next_line();
  [[nodiscard]] bool line_too_long() const;
  std::optional<wire::Run> interpret(std::string_view line, JobId job);
  wire::Run broken(std::string_view cause);
  void log_stray(std::string_view line) const;
  void log_errors();
  std::string explain_end();

  const Post& post_;
  std::size_t slot_;
  Child child_;
  Wakeup wakeup_;
  Wakeup watch_wakeup_;
  std::string request_;
  std::string lines_;         // From stdout.
  std::size_t consumed_ = 0;  // Of `lines_`, as is the next.
  std::size_t searched_ = 0;
  bool ended_ = false;
  bool usable_ = true;
  bool proved_itself_ = false;

  std::mutex errors_mutex_;
  std::string error_line_;  // Not yet logged, for want of its end.
  StderrTail errors_;
};

}  // namespace drainq::consumer
