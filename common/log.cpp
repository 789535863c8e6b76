#include "common/log.h"

#include <absl/strings/ascii.h>
#include <spdlog/details/os.h>
#include <spdlog/fmt/fmt.h>
#include <spdlog/formatter.h>
#include <spdlog/sinks/sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/os/descriptor.h"
#include "common/os/signals.h"
#include "common/text/json.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "drainq/error.h"

namespace drainq {
namespace {

// In the order of spdlog's levels.
constexpr std::array<std::string_view, 7> level_names{"trace", "debug",    "info", "warn",
                                                      "error", "critical", "off"};
constexpr std::array<std::string_view, 7> level_colours{"37",   "36",   "32", "33;1",
                                                        "31;1", "1;41", "0"};
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> level_synonyms{
    {{"warning", "warn"},
     {"err", "error"},
     {"fatal", "critical"},
     {"crit", "critical"},
     {"none", "off"}}};

// It fits in what is left of limits::drain_tail when a consumer leaves.
constexpr std::chrono::milliseconds log_flush_timeout{200};

std::atomic<bool> log_as_json = false;

std::string log_line(spdlog::level::level_enum level, std::string_view message, bool coloured) {
  const std::string time = format_time(unix_ms_now());
  const std::string_view name = level_names.at(level);
  if (log_as_json) {
    std::string line = fmt::format(R"({{"time":"{}","level":"{}","message":)", time, name);
    append_json_string(line, message);
    return line + "}\n";
  }
  if (!coloured) return fmt::format("{} {:5} {}\n", time, name, message);
  return fmt::format("{} \033[{}m{:5}\033[m {}\n", time, level_colours.at(level), name, message);
}

// A closed terminal or a full disk leaves nowhere to complain.
void write_if_possible(std::string_view line) {
  try {
    write_all(STDERR_FILENO, line);
  } catch (const std::system_error&) {
    return;
  }
}

// The lines that stderr's reader has yet to take. Those that it is too far behind for are dropped,
// and a line in their place says how many.
class LogBacklog {
 public:
  void add(std::string line) {
    const std::scoped_lock lock{mutex_};
    if (dropped_ > 0 || bytes_ >= most_bytes) {
      ++dropped_;
      return;
    }
    bytes_ += lines_.emplace_back(std::move(line)).size();
    changed_.notify_all();
  }

  void flush() {
    std::unique_lock lock{mutex_};
    changed_.wait_for(lock, log_flush_timeout, [this] { return lines_.empty(); });
  }

  // One line to a write, so that processes which share a pipe do not cut into each other's.
  [[noreturn]] void work_off() {
    std::unique_lock lock{mutex_};
    for (;;) {
      changed_.wait(lock, [this] { return !lines_.empty(); });
      const std::string& line = lines_.front();
      lock.unlock();
      write_if_possible(line);
      lock.lock();
      bytes_ -= line.size();
      lines_.pop_front();
      if (dropped_ > 0 && bytes_ <= most_bytes / 2) {
        const auto gap = fmt::format("dropped {} lines of this log, which was not being read",
                                     std::exchange(dropped_, 0));
        bytes_ += lines_.emplace_back(log_line(spdlog::level::warn, gap, false)).size();
      }
      if (lines_.empty()) changed_.notify_all();
    }
  }

 private:
  static constexpr std::size_t most_bytes = limits::mib;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> lines_;  // The first is being written.
  std::size_t bytes_ = 0;
  std::size_t dropped_ = 0;
};

class StderrSink final : public spdlog::sinks::sink {
 public:
  StderrSink() {
    // A file has no reader to wait for, and written at once it has the last line before a crash.
    if (struct stat status{}; ::fstat(STDERR_FILENO, &status) != 0 || S_ISREG(status.st_mode))
      return;
    backlog_ = std::make_shared<LogBacklog>();
    start_background_thread([backlog = backlog_] { backlog->work_off(); });
  }
  ~StderrSink() override { StderrSink::flush(); }

  void log(const spdlog::details::log_msg& entry) override {
    write(log_line(entry.level, {entry.payload.data(), entry.payload.size()}, coloured_));
  }
  void write(std::string line) {
    backlog_ ? backlog_->add(std::move(line)) : write_if_possible(line);
  }
  void flush() override {
    if (backlog_) backlog_->flush();
  }
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  bool coloured_ = std::getenv("NO_COLOR") == nullptr && ::isatty(STDERR_FILENO) != 0 &&
                   spdlog::details::os::is_color_terminal();
  std::shared_ptr<LogBacklog>
      backlog_;  // Shared with a thread that may be stuck, so is never joined.
};

std::string log_keyword(std::string_view text) {
  return absl::AsciiStrToLower(std::string{trim(text)});
}

}  // namespace

spdlog::logger& log() {
  // Outside spdlog's registry, which belongs to the program that links the libraries.
  static spdlog::logger logger{"drainq", std::make_shared<StderrSink>()};
  return logger;
}

void log_verbatim(std::string_view line) {
  auto& sink = dynamic_cast<StderrSink&>(*log().sinks().front());
  sink.write(log_as_json && !line.starts_with('{') ? log_line(spdlog::level::info, line, false)
                                                   : std::string{line} + '\n');
}

void configure_log(std::string_view level, std::string_view format) {
  std::string name = log_keyword(level);
  for (const auto& [synonym, usual] : level_synonyms) {
    if (name == synonym) name = usual;
  }
  const auto found = std::ranges::find(level_names, name);
  if (found == level_names.end()) {
    throw UsageError(fmt::format(
        "'{}' is not a log level: use trace, debug, info, warn, error or off", printable(level)));
  }
  const std::string style = log_keyword(format);
  if (style != "text" && style != "json") {
    throw UsageError(fmt::format("'{}' is not a log format: use text or json", printable(format)));
  }
  log().set_level(static_cast<spdlog::level::level_enum>(found - level_names.begin()));
  log_as_json = style == "json";
}

}  // namespace drainq
