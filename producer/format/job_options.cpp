#include "producer/format/job_options.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <set>
#include <string>

#include "common/limits.h"
#include "common/text/json.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "common/text/traceparent.h"

namespace drainq::client {
namespace {

using Kind = JobOption::Kind;
using Value = JobOption::Value;
using Wire = wire::JobOptions;

template <auto Has, auto Get, auto Set>
constexpr JobOption::Field number_field{
    [](const Wire& options) { return (options.*Has)(); },
    [](const Wire& options) { return Value{static_cast<std::int64_t>((options.*Get)())}; },
    [](Wire& options, Value value) {
      (options.*Set)(static_cast<decltype((options.*Get)())>(value.number));
    }};

template <auto Get, auto Edit>
constexpr JobOption::Field text_field{
    [](const Wire& options) { return !(options.*Get)().empty(); },
    [](const Wire& options) { return Value{.text = (options.*Get)()}; },
    [](Wire& options, Value value) { (options.*Edit)()->assign(value.text); }};

constexpr JobOption::Field expires_field{
    [](const Wire& options) { return options.expiry_case() != Wire::EXPIRY_NOT_SET; },
    [](const Wire& options) {
      return options.has_expires_at() ? Value{.number = options.expires_at(), .is_time = true}
                                      : Value{static_cast<std::int64_t>(options.expires_ms())};
    },
    [](Wire& options, Value value) {
      value.is_time ? options.set_expires_at(value.number) : options.set_expires_ms(value.number);
    }};

constexpr std::array<std::string_view, 3> when_names{"succeeded", "failed", "ended"};

constexpr JobOption::Field when_field{
    [](const Wire& options) { return options.has_when() && Wire::When_IsValid(options.when()); },
    [](const Wire& options) { return Value{.text = when_names.at(options.when())}; },
    [](Wire& options, Value value) { options.set_when(static_cast<Wire::When>(value.number)); }};

constexpr JobOption::Field after_jobs_field{
    [](const Wire& options) { return !options.after_jobs().empty(); },
    [](const Wire&) { return Value{}; },
    [](Wire& options, Value value) { options.add_after_jobs(value.number); }};

constexpr JobOption::Field after_batches_field{
    [](const Wire& options) { return !options.after_batches().empty(); },
    [](const Wire&) { return Value{}; },
    [](Wire& options, Value value) { options.add_after_batches(std::string{value.text}); }};

constexpr JobOption::Field headers_field{
    [](const Wire& options) { return !options.headers().empty(); },
    [](const Wire&) { return Value{}; },
    [](Wire& options, Value value) {
      using Type = JsonField::Type;
      for (const JsonField& member : parse_json_record(value.text)) {
        if (member.type == Type::string || member.type == Type::number) {
          add_header(options, member.name, member.text);
        } else if (member.type != Type::null) {
          throw UsageError("each must be a string or a number");
        }
      }
    }};

constexpr auto option_table = std::to_array<JobOption>({
    {"attempts", Kind::attempts,
     number_field<&Wire::has_attempts, &Wire::attempts, &Wire::set_attempts>,
     "How often a job may fail [10; in `run`, 1]", true},
    {"backoff", Kind::duration,
     number_field<&Wire::has_backoff_ms, &Wire::backoff_ms, &Wire::set_backoff_ms>,
     "The wait before a retry; it doubles [5s]", true},
    {"max_backoff", Kind::duration,
     number_field<&Wire::has_max_backoff_ms, &Wire::max_backoff_ms, &Wire::set_max_backoff_ms>,
     "The longest such wait [1h]", true},
    {"job_timeout", Kind::duration,
     number_field<&Wire::has_job_timeout_ms, &Wire::job_timeout_ms, &Wire::set_job_timeout_ms>,
     "Fail an attempt that takes longer", true},
    {"priority", Kind::number,
     number_field<&Wire::has_priority, &Wire::priority, &Wire::set_priority>,
     "Higher goes first [0]"},
    {"delay", Kind::duration,
     number_field<&Wire::has_delay_ms, &Wire::delay_ms, &Wire::set_delay_ms>,
     "Start no sooner than this from now"},
    {"at", Kind::time, number_field<&Wire::has_at, &Wire::at, &Wire::set_at>,
     "Start no sooner than this RFC 3339 time"},
    {"idempotency_key", Kind::key,
     text_field<&Wire::idempotency_key, &Wire::mutable_idempotency_key>,
     "Add nothing if a job has this key"},
    {"group", Kind::key, text_field<&Wire::group, &Wire::mutable_group>,
     "A group's jobs run one at a time, in order"},
    {"tenant", Kind::key, text_field<&Wire::tenant, &Wire::mutable_tenant>,
     "Tenants share the queue's slots evenly"},
    {"debounce", Kind::key, text_field<&Wire::debounce, &Wire::mutable_debounce>,
     "Update the job that waits with this key, if one does"},
    {"max_delay", Kind::duration,
     number_field<&Wire::has_max_delay_ms, &Wire::max_delay_ms, &Wire::set_max_delay_ms>,
     "How long --debounce may put a start off [ten times --delay]"},
    {"expires", Kind::deadline, expires_field, "Cancel the job if it is waiting after this"},
    {"traceparent", Kind::trace, text_field<&Wire::traceparent, &Wire::mutable_traceparent>,
     "A W3C trace context, for the handler"},
    {"headers", Kind::headers, headers_field, "Text for the handler; repeatable", true},
    {"after_jobs", Kind::jobs, after_jobs_field, "Wait until this job has ended; repeatable"},
    {"after_batches", Kind::batches, after_batches_field,
     "Wait until this batch has ended; repeatable"},
    {"when", Kind::when, when_field,
     "Then run if all succeeded, if any did not, or in either case [succeeded]"},
    {"with_results", Kind::yes_no,
     number_field<&Wire::has_with_results, &Wire::with_results, &Wire::set_with_results>,
     "Give the handler their results, in the file $DRAINQ_RESULTS"},
});

constexpr auto option_table_names = [] {
  std::array<std::string_view, option_table.size()> names;
  std::ranges::transform(option_table, names.begin(), &JobOption::name);
  return names;
}();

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
  // An empty key is most often an unset shell variable, and would silently mean "none".
  if (text.empty() || text.size() > limits::key_bytes) {
    throw UsageError(
        fmt::format("a key has 1 to {} bytes, and this has {}", limits::key_bytes, text.size()));
  }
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
    if (bytes > limits::header_bytes) refuse("takes the job's headers past their limit of 8 KiB");
    if (header.name().empty()) refuse("needs a name");
    if (!is_text(header.name()) || !is_text(header.value())) refuse("must be UTF-8 with no NUL");
    if (!names.insert(header.name()).second) refuse("is given twice");
  }
}

}  // namespace

constinit const std::span<const JobOption> job_options = option_table;
constinit const std::span<const std::string_view> job_option_names = option_table_names;

void JobOption::read(wire::JobOptions& options, std::string_view text) const {
  try {
    const auto start = options.start_case();
    for (std::size_t comma = 0; is_list() && (comma = text.find(',')) != std::string_view::npos;) {
      field.set(options, parse_option_value(kind, text.substr(0, comma)));
      text.remove_prefix(comma + 1);
    }
    field.set(options, parse_option_value(kind, text));
    if (start != Wire::START_NOT_SET && start != options.start_case()) {
      throw UsageError("give either delay or at, not both");
    }
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", name, error.what()));
  }
}

std::vector<std::string> JobOption::items(const wire::JobOptions& options) const {
  if (kind == Kind::batches)
    return {options.after_batches().begin(), options.after_batches().end()};
  std::vector<std::string> ids;
  for (const std::uint64_t id : options.after_jobs()) ids.push_back(std::to_string(id));
  return ids;
}

std::string JobOption::flag() const {
  if (is_list()) return kind == Kind::jobs ? "--after-job" : "--after-batch";
  if (kind == Kind::headers) return "--header";
  std::string dashed = "--" + std::string{name};
  std::ranges::replace(dashed, '_', '-');
  return dashed;
}

const JobOption& find_job_option(std::string_view name) {
  const auto* const found = std::ranges::find(option_table, name, &JobOption::name);
  if (found != option_table.end()) return *found;
  std::string known;
  for (const auto each : job_option_names) known.append(known.empty() ? "" : ", ").append(each);
  throw UsageError(fmt::format("unknown field '{}'; the job options are {}",
                               printable(name, quoted_bytes), known));
}

void set_job_option(wire::JobOptions& options, std::string_view name, std::string_view text) {
  find_job_option(name).read(options, text);
}

void add_header(wire::JobOptions& options, std::string_view name, std::string_view value) {
  wire::Header& header = *options.add_headers();
  header.mutable_name()->assign(name);
  header.mutable_value()->assign(value);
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
  const auto expect = [](bool holds, std::string_view what, std::uint64_t limit) {
    if (!holds) throw UsageError{fmt::format("{} {}", what, limit)};
  };
  const std::uint64_t longest = limits::duration.count();
  expect(!options.has_attempts() ||
             (options.attempts() >= 1 && options.attempts() <= limits::attempts),
         "attempts must be from 1 to", limits::attempts);
  expect(std::max({options.backoff_ms(), options.max_backoff_ms(), options.job_timeout_ms(),
                   options.delay_ms(), options.max_delay_ms(), options.expires_ms()}) <= longest,
         "a duration in milliseconds must be at most", longest);
  const auto [earliest, latest] = std::minmax({options.at(), options.expires_at()});
  expect(earliest > -limits::latest_time && latest < limits::latest_time,
         "a time must be before the year", 10'000);
  expect(std::max({options.idempotency_key().size(), options.group().size(),
                   options.tenant().size(), options.debounce().size()}) <= limits::key_bytes,
         "a key, a group or a tenant is longer than the limit in bytes,", limits::key_bytes);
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
  if (!options.traceparent().empty() && !is_traceparent(options.traceparent())) {
    throw UsageError{"traceparent is not a W3C trace context"};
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

std::int64_t parse_whole_number(std::string_view text, std::int64_t least, std::int64_t most) {
  auto digits = trim(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  // pandas and spreadsheets write 5 as 5.0. But 1.000 may be a thousand.
  if (digits.ends_with(".0") || digits.ends_with(".00")) {
    digits = digits.substr(0, digits.rfind('.'));
  }
  std::int64_t value{};
  const auto* const end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, value);
  if (parsed.ec != std::errc{} || parsed.ptr != end || value < least || value > most) {
    throw UsageError(fmt::format("'{}' is not a whole number from {} to {}",
                                 printable(text, quoted_bytes), least, most));
  }
  return value;
}

}  // namespace drainq::client
