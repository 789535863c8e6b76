#include "common/log.h"

#include <spdlog/fmt/fmt.h>
#include <spdlog/formatter.h>
#include <spdlog/sinks/ansicolor_sink.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>

#include "common/text/json.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "drainq/error.h"

namespace drainq {
namespace {

// In the order of spdlog's levels.
constexpr std::array<std::string_view, 7> level_names{"trace", "debug",    "info", "warn",
                                                      "error", "critical", "off"};

class LogFormatter final : public spdlog::formatter {
 public:
  explicit LogFormatter(bool json) : json_(json) {}

  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    const auto time = format_time(
        std::chrono::floor<std::chrono::milliseconds>(entry.time.time_since_epoch()).count());
    const auto level = level_names.at(entry.level);
    const std::string_view message{entry.payload.data(), entry.payload.size()};
    std::string line;
    if (json_) {
      line = fmt::format(R"({{"time":"{}","level":"{}","message":)", time, level);
      append_json_string(line, message);
      line += "}\n";
    } else {
      line = fmt::format("{} {:5} {}\n", time, level, message);
      entry.color_range_start = time.size() + 1;
      entry.color_range_end = entry.color_range_start + level.size();
    }
    out.append(line.data(), line.data() + line.size());
  }

  [[nodiscard]] std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<LogFormatter>(json_);
  }

 private:
  bool json_;
};

}  // namespace

spdlog::logger& log() {
  // Outside spdlog's registry, which belongs to the program that links the libraries.
  static spdlog::logger logger = [] {
    const auto colour = std::getenv("NO_COLOR") != nullptr ? spdlog::color_mode::never
                                                           : spdlog::color_mode::automatic;
    spdlog::logger made{"drainq",
                        std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>(colour)};
    made.set_formatter(std::make_unique<LogFormatter>(false));
    return made;
  }();
  return logger;
}

void configure_log(std::string_view level, std::string_view format) {
  const auto found = std::ranges::find(level_names, level);
  if (found == level_names.end()) {
    throw UsageError(fmt::format(
        "'{}' is not a log level: use trace, debug, info, warn, error or off", printable(level)));
  }
  if (format != "text" && format != "json") {
    throw UsageError(fmt::format("'{}' is not a log format: use text or json", printable(format)));
  }
  log().set_level(static_cast<spdlog::level::level_enum>(found - level_names.begin()));
  log().set_formatter(std::make_unique<LogFormatter>(format == "json"));
}

}  // namespace drainq
