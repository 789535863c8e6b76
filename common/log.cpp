#include "common/log.h"

#include <spdlog/details/os.h>
#include <spdlog/fmt/fmt.h>
#include <spdlog/formatter.h>
#include <spdlog/sinks/sink.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

#include "common/os/line_writer.h"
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

class StderrSink final : public spdlog::sinks::sink {
 public:
  StderrSink() = default;
  ~StderrSink() override { writer_.flush(log_flush_timeout); }
  StderrSink(const StderrSink&) = delete;
  StderrSink& operator=(const StderrSink&) = delete;
  StderrSink(StderrSink&&) = delete;
  StderrSink& operator=(StderrSink&&) = delete;

  void log(const spdlog::details::log_msg& entry) override {
    writer_.write(log_line(entry.level, {entry.payload.data(), entry.payload.size()}, coloured_));
  }
  void write(std::string line) { writer_.write(std::move(line)); }
  void flush() override { writer_.flush(log_flush_timeout); }
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  static std::string describe_gap(std::size_t lines) {
    return log_line(spdlog::level::warn,
                    fmt::format("dropped {} lines of this log, which was not being read", lines),
                    false);
  }

  bool coloured_ = std::getenv("NO_COLOR") == nullptr && ::isatty(STDERR_FILENO) != 0 &&
                   spdlog::details::os::is_color_terminal();
  LineWriter writer_{STDERR_FILENO, describe_gap};
};

std::string log_keyword(std::string_view text) {
  std::string word{trim(text)};
  for (char& c : word) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return word;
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
