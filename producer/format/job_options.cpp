#include "producer/format/job_options.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <limits>
#include <set>
#include <string>

#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "common/text/traceparent.h"

namespace drainq::format {
namespace {

using Kind = JobOption::Kind;
using Value = JobOption::Value;
using Wire = wire::JobOptions;

constexpr std::size_t quoted_bytes = 40;

std::int64_t parse_storable_time(std::string_view text) {
  const std::int64_t time = parse_time(text);
  if (time >= limits::latest_time) throw UsageError("a time must be before the year 10000");
  return time;
}

Value parse_option_value(Kind kind, std::string_view text) {
  using Number = std::numeric_limits<std::int32_t>;
  switch (kind) {
    case Kind::attempts:
      return {parse_whole_number(text, 1, limits::attempts)};
    case Kind::number:
      return {parse_whole_number(text, Number::min(), Number::max())};
    case Kind::duration:
      return {parse_duration(text).count()};
    case Kind::time:
      return {parse_storable_time(text)};
    case Kind::deadline:
      // A date has a dash after its year, and a duration has none.
      if (text.find('-') == std::string_view::npos) return {parse_duration(text).count()};
      return {.number = parse_storable_time(text), .is_time = true};
    case Kind::trace:
      if (is_traceparent(trim(text))) return {.text = trim(text)};
      throw UsageError(
          fmt::format("'{}' is not a W3C trace context: 00-, 32 hex digits, -, 16 more, -, 2 more",
                      printable(text, quoted_bytes)));
    case Kind::when:
      if (const auto* const found = std::ranges::find(when_names, trim(text));
          found != when_names.end()) {
        return {found - when_names.begin()};
      }
      throw UsageError(fmt::format("'{}' is none of succeeded, failed and ended",
                                   printable(text, quoted_bytes)));
    case Kind::yes_no:
      if (text == "true" || text == "false") return {text == "true" ? 1 : 0};
      throw UsageError(
          fmt::format("'{}' is neither true nor false", printable(text, quoted_bytes)));
    case Kind::jobs:
      return {parse_whole_number(text, 1, std::numeric_limits<std::int64_t>::max())};
    case Kind::batches:
      check_name("batch", trim(text));
      return {.text = trim(text)};
    case Kind::headers:
      if (trim(text).starts_with('{')) return {.text = text};
      throw UsageError(R"(expected an object, such as {"locale":"de"})");
    case Kind::key:
      break;
  }
  check_key(text);
  return {.text = text};
}

void check_headers(const Wire& options) {
  const auto is_text = [](const std::string& text) {
    return is_utf8(text) && text.find('\0') == std::string::npos;
  };
  std::set<std::string_view> names;
  std::size_t bytes = 0;
  for (const wire::Header& header : options.headers()) {
    const auto refuse = [&](std::string_view why) {
      throw UsageError{fmt::format("header '{}' {}", printable(header.name(), quoted_bytes), why)};
    };
    bytes += header.name().size() + header.value().size();
    if (bytes > limits::header_bytes) {
      refuse(fmt::format("takes the job's headers past their limit of {} KiB",
                         limits::header_bytes / limits::kib));
    }
    if (header.name().empty()) refuse("needs a name");
    if (!is_text(header.name()) || !is_text(header.value())) refuse("must be UTF-8 with no NUL");
    if (!names.insert(header.name()).second) refuse("is given twice");
  }
}

}  // namespace

const JobOption& find_job_option(std::string_view name) {
  const auto found = std::ranges::find(job_options, name, &JobOption::name);
  if (found != job_options.end()) return *found;
  std::string known;
  for (const auto& each : job_options) add_clause(known, each.name);
  throw UsageError(fmt::format("unknown field '{}'; the job options are {}",
                               printable(name, quoted_bytes), known));
}

void set_job_option(wire::JobOptions& options, const JobOption& option, std::string_view text) {
  with_prefix(option.name, [&] {
    const auto start = options.start_case();
    while (option.is_list() && text.find(',') != text.npos) {
      option.field.set(options, parse_option_value(option.kind, take_until(text, ',')));
    }
    option.field.set(options, parse_option_value(option.kind, text));
    if (start != Wire::START_NOT_SET && start != options.start_case()) {
      throw UsageError("give either delay or at, not both");
    }
  });
}

void set_job_option(wire::JobOptions& options, std::string_view name, std::string_view text) {
  set_job_option(options, find_job_option(name), text);
}

void merge_job_options(wire::JobOptions& options, const wire::JobOptions& own) {
  std::set<std::string_view> names;
  for (const wire::Header& header : own.headers()) names.insert(header.name());
  auto& headers = *options.mutable_headers();
  const auto overridden = [&](const wire::Header& each) { return names.contains(each.name()); };
  headers.erase(std::remove_if(headers.begin(), headers.end(), overridden), headers.end());
  options.MergeFrom(own);
}

void check_job_options(const wire::JobOptions& options) {
  check_headers(options);
  check_option_limits(options);
  const std::size_t prerequisites = options.after_jobs_size() + options.after_batches_size();
  if (prerequisites > limits::prerequisites) {
    throw UsageError{fmt::format(
        "a job may name {} prerequisites, and this names {}: submit those jobs as one batch, and "
        "wait for the batch",
        limits::prerequisites, prerequisites)};
  }
  if (prerequisites == 0) {
    if (options.when() != wire::JobOptions::SUCCEEDED || options.with_results()) {
      throw UsageError{"when and with_results go only with a job or a batch to wait for"};
    }
  } else if (!options.debounce().empty() || !wire::JobOptions::When_IsValid(options.when())) {
    throw UsageError{"prerequisites need a valid `when`, and do not go with debounce"};
  }
  if (!options.schedule().empty() || options.scheduled_at() != 0) {
    throw UsageError{"only the producer sets schedule and scheduled_at"};
  }
  if (options.debounce().empty()) {
    if (options.has_max_delay_ms()) throw UsageError{"max_delay goes only with debounce"};
  } else if (!options.group().empty() || !options.idempotency_key().empty()) {
    throw UsageError{"debounce goes with neither a group nor an idempotency key"};
  } else if (options.has_max_delay_ms() &&
             (options.has_at() || options.max_delay_ms() < options.delay_ms())) {
    throw UsageError{"max_delay must be at least the delay, and does not go with at"};
  }
}

// An empty key is most often an unset shell variable, and would silently mean "none".
void check_key(std::string_view key) {
  if (key.empty() || key.size() > limits::key_bytes) {
    throw UsageError(
        fmt::format("a key has 1 to {} bytes, and this has {}", limits::key_bytes, key.size()));
  }
}

void check_payload(std::string_view payload) {
  if (payload.size() > limits::payload_bytes) {
    throw UsageError(fmt::format("a payload of {} bytes is over the limit of {} MiB",
                                 payload.size(), limits::payload_bytes / limits::mib));
  }
}

std::int64_t parse_whole_number(std::string_view text, std::int64_t least, std::int64_t most) {
  auto digits = trim(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  // pandas and spreadsheets write 5 as 5.0. But 1.000 may be a thousand.
  if (digits.ends_with(".0") || digits.ends_with(".00")) {
    digits = digits.substr(0, digits.rfind('.'));
  }
  const auto value = read_number<std::int64_t>(digits);
  if (!value || *value < least || *value > most) {
    throw UsageError(fmt::format("'{}' is not a whole number from {} to {}",
                                 printable(text, quoted_bytes), least, most));
  }
  return *value;
}

}  // namespace drainq::format
