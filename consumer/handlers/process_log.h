#pragma once

#include <cstddef>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "common/ids.h"
#include "consumer/core/stderr_tail.h"
#include "consumer/handlers/child.h"
#include "consumer/handlers/handler.h"

namespace drainq::consumer {

// The remarks that a handler's processes have caused, so that each is logged once.
class Remarks {
 public:
  bool is_new(const std::string& remark);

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
  void begin_job(JobId job, std::string_view queue, std::size_t slot);
  void end_job();

  void read_errors(const Child& child);
  void flush();  // Logs a last line that has no end.
  void forget_errors() { tail_ = {}; }
  void append(std::string_view text);
  void stray(std::string_view line) const;
  void remark(JobId job, const std::string& remark);
  void fault(std::string_view cause) const;

  // `cause`, followed by the last line of stderr.
  [[nodiscard]] std::string explain(std::string cause) const {
    return tail_.explain(std::move(cause));
  }

  static void job_says(JobId job, std::string_view queue, std::string_view line);

 private:
  void error_line(std::string_view line) const;
  [[nodiscard]] std::string during() const;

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
