#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstddef>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "consumer/core/stderr_tail.h"
#include "consumer/handlers/child.h"
#include "consumer/handlers/handler.h"

namespace drainq::consumer {

// The remarks that a handler's processes have caused, so that each is logged once.
class Remarks {
 public:
  bool is_new(const std::string& remark) {
    constexpr std::size_t most_remarks = 100;
    const std::scoped_lock lock{mutex_};
    return made_.size() < most_remarks && made_.insert(remark).second;
  }

 private:
  std::mutex mutex_;
  std::set<std::string> made_;
};

// Passes what a persistent process says, other than answers, to the consumer's log.
class ProcessLog {
 public:
  // If `verbatim`, its stderr is passed on as it is.
  ProcessLog(const HandlerSetup& setup, Remarks& remarks, bool verbatim)
      : host_(setup.host), handler_name_(setup.name()), remarks_(remarks), verbatim_(verbatim) {}

  // Until end_job(), all that the process prints belongs to this job. `queue` must outlive that.
  void begin_job(JobId job, std::string_view queue, std::size_t slot) {
    job_ = job;
    queue_ = queue;
    slot_ = slot;
    forget_errors();
  }

  void end_job() {
    flush();
    forget_errors();
    queue_ = {};
  }

  void read_errors(const Child& child) {
    const std::size_t known = unfinished_.size();
    child.read_errors(unfinished_);
    std::string_view rest = unfinished_;
    append(rest.substr(known));
    for (;;) {
      const std::size_t end = rest.find('\n');
      if (end == std::string_view::npos &&
          rest.size() <= (verbatim_ ? verbatim_line_bytes : logged_line_bytes))
        break;
      error_line(rest.substr(0, end));
      rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
    }
    unfinished_.erase(0, unfinished_.size() - rest.size());
  }

  // Logs a last line that has no end.
  void flush() {
    if (!unfinished_.empty()) error_line(std::exchange(unfinished_, {}));
  }

  void forget_errors() { tail_ = {}; }

  void append(std::string_view text) {
    tail_.append(text);
    if (!queue_.empty() && !text.empty()) host_.core()->work().note_stderr(slot_, text);
  }

  void stray(std::string_view line) const {
    if (trim(line).empty()) return;
    log().warn("the handler of {} printed a line that is not an answer: {}{}", handler_name_,
               printable(line, logged_line_bytes), during());
  }

  void remark(JobId job, const std::string& remark) {
    if (!remarks_.is_new(remark)) return;
    log().warn("the handler of {} answered job {} with {}", handler_name_, job, remark);
  }

  void fault(std::string_view cause) const {
    log().warn("the handler of {} {}{}", handler_name_, cause, during());
  }

  // `cause`, followed by the last line of stderr.
  [[nodiscard]] std::string explain(std::string cause) const {
    return tail_.explain(std::move(cause));
  }

  static void job_says(JobId job, std::string_view queue, std::string_view line) {
    log().info("job {} of {}: {}", job, queue, printable(line, logged_line_bytes));
  }

 private:
  static constexpr std::size_t logged_line_bytes = 2 * limits::kib;
  static constexpr std::size_t verbatim_line_bytes = 256 * limits::kib;

  void error_line(std::string_view line) const {
    if (verbatim_) return log_verbatim(line);
    if (!queue_.empty()) return job_says(job_, queue_, line);
    log().info("{}: {}", handler_name_, printable(line, logged_line_bytes));
  }

  [[nodiscard]] std::string during() const {
    return queue_.empty() ? std::string{} : fmt::format(" (job {})", job_);
  }

  Host& host_;
  std::string handler_name_;
  Remarks& remarks_;
  bool verbatim_;
  JobId job_ = 0;
  std::size_t slot_ = 0;
  std::string_view queue_;  // Empty between jobs.
  std::string unfinished_;  // Not yet logged, for want of its line end.
  StderrTail tail_;
};

}  // namespace drainq::consumer
