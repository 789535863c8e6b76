#pragma once

#include <spdlog/logger.h>

#include <string_view>

namespace drainq {

// drainq's own logger, on stderr. It never waits for stderr's reader, except briefly in flush() and
// at exit. Pass whatever a user or a handler wrote through printable().
spdlog::logger& log();

// Passes on a line of another program's log, whatever the level is. In a log of JSON, a line that
// is no object becomes a message.
void log_verbatim(std::string_view line);

// `level` is trace, debug, info, warn, error or off; `format` is text or json; either in any case.
// Throws UsageError.
void configure_log(std::string_view level, std::string_view format);

}  // namespace drainq
