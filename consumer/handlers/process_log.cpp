#include "consumer/handlers/process_log.h"

#include <spdlog/fmt/fmt.h>

#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"

namespace drainq::consumer {
namespace {

constexpr std::size_t logged_line_bytes = 2 * limits::kib;
constexpr std::size_t verbatim_line_bytes = 256 * limits::kib;
constexpr std::size_t most_remarks = 100;

}  // namespace

bool Remarks::is_new(const std::string& remark) {
  const std::scoped_lock lock{mutex_};
  return made_.size() < most_remarks && made_.insert(remark).second;
}

void ProcessLog::begin_job(JobId job, std::string_view queue, std::size_t slot) {
  job_ = job;
  queue_ = queue;
  slot_ = slot;
  forget_errors();
}

void ProcessLog::append(std::string_view text) {
  tail_.append(text);
  if (!queue_.empty() && !text.empty()) host_.core()->work().note_stderr(slot_, text);
}

void ProcessLog::flush() {
  if (!unfinished_.empty()) error_line(std::exchange(unfinished_, {}));
}

void ProcessLog::end_job() {
  flush();
  forget_errors();
  queue_ = {};
}

void ProcessLog::read_errors(const Child& child) {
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

void ProcessLog::error_line(std::string_view line) const {
  if (verbatim_) return log_verbatim(line);
  if (!queue_.empty()) return job_says(job_, queue_, line);
  log().info("{}: {}", handler_name_, printable(line, logged_line_bytes));
}

void ProcessLog::job_says(JobId job, std::string_view queue, std::string_view line) {
  log().info("job {} of {}: {}", job, queue, printable(line, logged_line_bytes));
}

void ProcessLog::stray(std::string_view line) const {
  if (trim(line).empty()) return;
  log().warn("the handler of {} printed a line that is not an answer: {}{}", handler_name_,
             printable(line, logged_line_bytes), during());
}

void ProcessLog::remark(JobId job, const std::string& remark) {
  if (!remarks_.is_new(remark)) return;
  log().warn("the handler of {} answered job {} with {}", handler_name_, job, remark);
}

void ProcessLog::fault(std::string_view cause) const {
  log().warn("the handler of {} {}{}", handler_name_, cause, during());
}

std::string ProcessLog::during() const {
  return queue_.empty() ? std::string{} : fmt::format(" (job {})", job_);
}

}  // namespace drainq::consumer
