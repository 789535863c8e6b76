#include "producer/format/job_options.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <limits>
#include <string>

#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::client {
namespace {

constexpr std::size_t quoted_bytes = 40;

// An empty key is most often an unset shell variable, and would silently mean "none".
std::string checked_key(std::string_view text) {
  if (text.empty() || text.size() > limits::key_bytes) {
    throw UsageError(
        fmt::format("a key has 1 to {} bytes, and this has {}", limits::key_bytes, text.size()));
  }
  return std::string{text};
}

void set_known_option(wire::JobOptions& options, std::string_view name, std::string_view text) {
  using Priority = std::numeric_limits<std::int32_t>;
  if ((name == "delay" && options.has_at()) || (name == "at" && options.has_delay_ms())) {
    throw UsageError("give either delay or at, not both");
  }
  if (name == "attempts")
    options.set_attempts(static_cast<std::uint32_t>(parse_whole_number(text, 1, limits::attempts)));
  if (name == "backoff") options.set_backoff_ms(parse_duration(text).count());
  if (name == "max_backoff") options.set_max_backoff_ms(parse_duration(text).count());
  if (name == "job_timeout") options.set_job_timeout_ms(parse_duration(text).count());
  if (name == "priority")
    options.set_priority(
        static_cast<std::int32_t>(parse_whole_number(text, Priority::min(), Priority::max())));
  if (name == "delay") options.set_delay_ms(parse_duration(text).count());
  if (name == "at") options.set_at(parse_time(text));
  if (name == "idempotency_key") options.set_idempotency_key(checked_key(text));
  if (name == "group") options.set_group(checked_key(text));
}

}  // namespace

std::int64_t parse_whole_number(std::string_view text, std::int64_t least, std::int64_t most) {
  std::int64_t value{};
  const auto* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc{} || parsed.ptr != end || value < least || value > most) {
    throw UsageError(fmt::format("'{}' is not a whole number from {} to {}",
                                 printable(text, quoted_bytes), least, most));
  }
  return value;
}

void set_job_option(wire::JobOptions& options, std::string_view name, std::string_view text) {
  if (std::ranges::find(job_option_names, name) == job_option_names.end()) {
    std::string known;
    for (const auto each : job_option_names) known.append(known.empty() ? "" : ", ").append(each);
    throw UsageError(fmt::format("unknown field '{}'; the job options are {}",
                                 printable(name, quoted_bytes), known));
  }
  try {
    set_known_option(options, name, text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", name, error.what()));
  }
}

}  // namespace drainq::client
