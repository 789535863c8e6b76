// The table of job options. A flag, a record field, a query parameter, a member of `options` in
// JSON, a line of `show` and what a handler is told all come from one of its rows.
#pragma once

#include <drainq/consumer.pb.h>
#include <drainq/job.pb.h>
#include <drainq/job_options.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace drainq {

struct JobOption {
  // How a value is read and written.
  enum class Kind : std::uint8_t {
    attempts,
    number,
    duration,
    time,
    key,
    deadline,
    trace,
    when,
    yes_no,
    jobs,
    batches,
    headers
  };

  // A key, a trace or a `when` is `text`, and the other kinds are `number`: milliseconds, for
  // durations and times. A deadline is either of those two. A list is set an item at a time, and
  // read by items(). Headers have no Value.
  struct Value {
    std::int64_t number = 0;
    std::string_view text;
    bool is_time = false;  // Of a deadline.

    bool operator==(const Value&) const = default;
  };

  // Its place in a message.
  template <class Message>
  struct Field {
    bool (*has)(const Message&) = nullptr;
    Value (*get)(const Message&) = nullptr;
    void (*set)(Message&, Value) = nullptr;
  };

  std::string_view name;  // As records and queries spell it. A flag has dashes for underscores.
  Kind kind;
  Field<wire::JobOptions> field;
  // Its member of the C++ client's options, as a user would type it, or empty if that is not set.
  // Null for times, lists and headers, which the client copies as they are.
  std::string (*member)(const client::JobOptions&);
  std::string_view help;
  bool on_schedule = false;     // Whether it means anything for a job that is made again and again.
  bool in_run = false;          // Whether `drainq run` has the flag too.
  Field<wire::Lease> in_lease;  // If consumers need it.
  std::string_view variable;    // If handlers are told: a command finds it there.

  [[nodiscard]] bool is_list() const { return kind == Kind::jobs || kind == Kind::batches; }
  [[nodiscard]] std::vector<std::string> items(const wire::JobOptions& options) const;
  [[nodiscard]] std::string flag() const;  // A list's is in the singular.

  // What its value in `options` is written as: never a deadline, a trace or a `when`.
  [[nodiscard]] Kind kind_in(const wire::JobOptions& options) const {
    if (kind == Kind::deadline) return field.get(options).is_time ? Kind::time : Kind::duration;
    return kind == Kind::trace || kind == Kind::when ? Kind::key : kind;
  }
};

extern const std::span<const JobOption> job_options;
extern const std::span<const JobOption> leased_job_options;  // Those that are `in_lease`.

inline constexpr std::array<std::string_view, 3> when_names{"succeeded", "failed", "ended"};

// Throws UsageError if a value is past the limit of its kind.
void check_option_limits(const wire::JobOptions& options);

void add_header(wire::JobOptions& options, std::string_view name, std::string_view value);

// As one JSON object.
void append_headers(std::string& out,
                    const google::protobuf::RepeatedPtrField<wire::Header>& headers);

}  // namespace drainq
