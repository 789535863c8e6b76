#include "common/job_option_table.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <type_traits>

#include "common/limits.h"
#include "common/sequences.h"
#include "common/text/json.h"
#include "common/text/traceparent.h"

namespace drainq {
namespace {

using Kind = JobOption::Kind;
using Value = JobOption::Value;
using Wire = wire::JobOptions;
using Public = client::JobOptions;

// The field of this name, in whichever message the column is about.
// clang-format off
#define DRAINQ_NUMBER(name) {                                                                  \
  [](const auto& in) {                                                                         \
    if constexpr (requires { in.has_##name(); }) return in.has_##name();                       \
    else return in.name() != 0;                                                                \
  },                                                                                           \
  [](const auto& in) { return Value{static_cast<std::int64_t>(in.name())}; },                  \
  [](auto& in, Value value) { in.set_##name(static_cast<decltype(in.name())>(value.number)); }}
#define DRAINQ_TEXT(name) {                                                                    \
  [](const auto& in) { return !in.name().empty(); },                                           \
  [](const auto& in) { return Value{.text = in.name()}; },                                     \
  [](auto& in, Value value) { in.mutable_##name()->assign(value.text); }}
// clang-format on

constexpr JobOption::Field<Wire> expires_field{
    [](const Wire& options) { return options.expiry_case() != Wire::EXPIRY_NOT_SET; },
    [](const Wire& options) {
      return options.has_expires_at() ? Value{.number = options.expires_at(), .is_time = true}
                                      : Value{static_cast<std::int64_t>(options.expires_ms())};
    },
    [](Wire& options, Value value) {
      value.is_time ? options.set_expires_at(value.number) : options.set_expires_ms(value.number);
    }};

constexpr JobOption::Field<Wire> when_field{
    [](const Wire& options) { return options.has_when() && Wire::When_IsValid(options.when()); },
    [](const Wire& options) { return Value{.text = when_names.at(options.when())}; },
    [](Wire& options, Value value) { options.set_when(static_cast<Wire::When>(value.number)); }};

constexpr JobOption::Field<Wire> after_jobs_field{
    [](const Wire& options) { return !options.after_jobs().empty(); },
    [](const Wire&) { return Value{}; },
    [](Wire& options, Value value) { options.add_after_jobs(value.number); }};

constexpr JobOption::Field<Wire> after_batches_field{
    [](const Wire& options) { return !options.after_batches().empty(); },
    [](const Wire&) { return Value{}; },
    [](Wire& options, Value value) { options.add_after_batches(std::string{value.text}); }};

constexpr JobOption::Field<Wire> headers_field{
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

template <auto Member>
std::string member(const Public& options) {
  const auto& value = options.*Member;
  using Type = std::remove_cvref_t<decltype(value)>;
  if constexpr (std::is_same_v<Type, std::string>) {
    return value;
  } else if constexpr (std::is_same_v<Type, bool>) {
    return value ? "true" : "";
  } else if constexpr (std::is_same_v<Type, client::When>) {
    return std::string{value == Type{} ? "" : when_names.at(static_cast<std::size_t>(value))};
  } else if constexpr (requires { value->count(); }) {
    return value ? fmt::format("{}ms", value->count()) : "";
  } else {
    return value ? std::to_string(*value) : "";
  }
}

constexpr bool on_schedule = true;
constexpr bool in_run = true;

constexpr auto option_table = std::to_array<JobOption>({
    {"attempts", Kind::attempts, DRAINQ_NUMBER(attempts), member<&Public::attempts>,
     "How often a job may fail [10; in `run`, 1]", on_schedule, in_run},
    {"backoff", Kind::duration, DRAINQ_NUMBER(backoff_ms), member<&Public::backoff>,
     "The wait before a retry; it doubles [5s]", on_schedule, in_run},
    {"max_backoff", Kind::duration, DRAINQ_NUMBER(max_backoff_ms), member<&Public::max_backoff>,
     "The longest such wait [1h]", on_schedule, in_run},
    {"job_timeout", Kind::duration, DRAINQ_NUMBER(job_timeout_ms), member<&Public::job_timeout>,
     "Fail an attempt that takes longer", on_schedule, in_run, DRAINQ_NUMBER(job_timeout_ms)},
    {"at_most_once", Kind::yes_no, DRAINQ_NUMBER(at_most_once), member<&Public::at_most_once>,
     "Fail the job if a run is lost, times out or is interrupted", on_schedule},
    {"priority", Kind::number, DRAINQ_NUMBER(priority), member<&Public::priority>,
     "Higher goes first [0]", on_schedule},
    {"delay", Kind::duration, DRAINQ_NUMBER(delay_ms), member<&Public::delay>,
     "Start no sooner than this from now", on_schedule},
    {"at", Kind::time, DRAINQ_NUMBER(at), nullptr, "Start no sooner than this RFC 3339 time"},
    {"idempotency_key", Kind::key, DRAINQ_TEXT(idempotency_key), member<&Public::idempotency_key>,
     "Add nothing if a job has this key"},
    {"group", Kind::key, DRAINQ_TEXT(group), member<&Public::group>,
     "A group's jobs run one at a time, in order", on_schedule, !in_run, DRAINQ_TEXT(group),
     "DRAINQ_GROUP"},
    {"tenant", Kind::key, DRAINQ_TEXT(tenant), member<&Public::tenant>,
     "Tenants share the queue's slots evenly", on_schedule, !in_run, DRAINQ_TEXT(tenant),
     "DRAINQ_TENANT"},
    {"debounce", Kind::key, DRAINQ_TEXT(debounce), member<&Public::debounce>,
     "Update the job that waits with this key, if one does"},
    {"max_delay", Kind::duration, DRAINQ_NUMBER(max_delay_ms), member<&Public::max_delay>,
     "How long debouncing may put a start off [ten times the delay]"},
    {"expires", Kind::deadline, expires_field, member<&Public::expires>,
     "Cancel the job if it is waiting after this duration or time", on_schedule},
    {"traceparent", Kind::trace, DRAINQ_TEXT(traceparent), member<&Public::traceparent>,
     "A W3C trace context, for the handler", !on_schedule, !in_run, DRAINQ_TEXT(traceparent),
     "TRACEPARENT"},
    {"headers", Kind::headers, headers_field, nullptr, "Text for the handler; repeatable",
     on_schedule, in_run},
    {"after_jobs", Kind::jobs, after_jobs_field, nullptr,
     "Wait until this job has ended; repeatable"},
    {"after_batches", Kind::batches, after_batches_field, nullptr,
     "Wait until this batch has ended; repeatable"},
    {"when", Kind::when, when_field, member<&Public::when>,
     "Then run if all succeeded, if any did not, or in either case [succeeded]"},
    {"with_results", Kind::yes_no, DRAINQ_NUMBER(with_results), member<&Public::with_results>,
     "Give the handler their results, in the file $DRAINQ_RESULTS", !on_schedule, !in_run,
     DRAINQ_NUMBER(with_results)},
});

constexpr auto leased_option_table = [] {
  constexpr auto is_leased = [](const JobOption& option) { return option.in_lease.has != nullptr; };
  std::array<JobOption, std::ranges::count_if(option_table, is_leased)> rows{};
  std::ranges::copy_if(option_table, rows.begin(), is_leased);
  return rows;
}();

void check_limit(Kind kind, const Value& value) {
  const auto expect = [](bool holds, std::string_view what, std::uint64_t limit) {
    if (!holds) throw UsageError{fmt::format("{} {}", what, limit)};
  };
  if (kind == Kind::attempts) {
    expect(value.number >= 1 && value.number <= limits::attempts, "attempts must be from 1 to",
           limits::attempts);
  } else if (kind == Kind::time || value.is_time) {
    expect(value.number > -limits::latest_time && value.number < limits::latest_time,
           "a time must be before the year", 10'000);
  } else if (kind == Kind::duration || kind == Kind::deadline) {
    expect(value.number >= 0 && value.number <= limits::duration.count(),
           "a duration in milliseconds must be at most", limits::duration.count());
  } else if (kind == Kind::key) {
    expect(value.text.size() <= limits::key_bytes,
           "a key, a group or a tenant is longer than the limit in bytes,", limits::key_bytes);
  } else if (kind == Kind::trace && !is_traceparent(value.text)) {
    throw UsageError{"traceparent is not a W3C trace context"};
  }
}

}  // namespace

constinit const std::span<const JobOption> job_options = option_table;
constinit const std::span<const JobOption> leased_job_options = leased_option_table;

std::vector<std::string> JobOption::items(const wire::JobOptions& options) const {
  if (kind == Kind::batches)
    return {options.after_batches().begin(), options.after_batches().end()};
  return mapped(options.after_jobs(), [](std::uint64_t id) { return std::to_string(id); });
}

std::string JobOption::flag() const {
  if (is_list()) return kind == Kind::jobs ? "--after-job" : "--after-batch";
  if (kind == Kind::headers) return "--header";
  std::string dashed = "--" + std::string{name};
  std::ranges::replace(dashed, '_', '-');
  return dashed;
}

void check_option_limits(const wire::JobOptions& options) {
  // It runs for each record of an input. Unrolled, it makes no call for an option that is not set.
#pragma GCC unroll 64
  for (const JobOption& option : option_table) {
    if (option.field.has(options)) check_limit(option.kind, option.field.get(options));
  }
}

void add_header(wire::JobOptions& options, std::string_view name, std::string_view value) {
  wire::Header& header = *options.add_headers();
  header.mutable_name()->assign(name);
  header.mutable_value()->assign(value);
}

void append_headers(std::string& out,
                    const google::protobuf::RepeatedPtrField<wire::Header>& headers) {
  out += '{';
  for (const wire::Header& header : headers) {
    if (out.back() != '{') out += ',';
    append_json_string(out, header.name());
    append_json_string(out += ':', header.value());
  }
  out += '}';
}

}  // namespace drainq
