// The table of job options. A flag, a record field, a query parameter, a member of `options` in
// JSON and a line of `show` all come from one of its rows.
#pragma once

#include <drainq/job.pb.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace drainq::client {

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
  };

  // Its place in wire::JobOptions.
  struct Field {
    bool (*has)(const wire::JobOptions&);
    Value (*get)(const wire::JobOptions&);
    void (*set)(wire::JobOptions&, Value);
  };

  std::string_view name;  // As records and queries spell it. A flag has dashes for underscores.
  Kind kind;
  Field field;
  std::string_view help;
  bool in_run = false;  // Whether `drainq run` has the flag too.

  [[nodiscard]] bool is_list() const { return kind == Kind::jobs || kind == Kind::batches; }
  [[nodiscard]] std::vector<std::string> items(const wire::JobOptions& options) const;
  [[nodiscard]] std::string flag() const;  // A list's is in the singular.

  // What its value in `options` is written as: never a deadline, a trace or a `when`.
  [[nodiscard]] Kind kind_in(const wire::JobOptions& options) const {
    if (kind == Kind::deadline) return field.get(options).is_time ? Kind::time : Kind::duration;
    return kind == Kind::trace || kind == Kind::when ? Kind::key : kind;
  }

  // Sets it from what a user typed; a list gains the items between the commas, and headers are a
  // JSON object. Throws UsageError, with the name in front.
  void read(wire::JobOptions& options, std::string_view text) const;
};

extern const std::span<const JobOption> job_options;
extern const std::span<const std::string_view> job_option_names;

// These two throw UsageError for an unknown name.
const JobOption& find_job_option(std::string_view name);
void set_job_option(wire::JobOptions& options, std::string_view name, std::string_view text);

void add_header(wire::JobOptions& options, std::string_view name, std::string_view value);

// `own` overrides what `options` has, and its headers those of the same names.
void merge_job_options(wire::JobOptions& options, const wire::JobOptions& own);

// Throws UsageError unless a job may have these options together. Clients ask it to name the line
// at fault, and the producer to be sure.
void check_job_options(const wire::JobOptions& options);

// "5", "+5" or "5.0". Throws UsageError.
std::int64_t parse_whole_number(std::string_view text, std::int64_t least, std::int64_t most);

}  // namespace drainq::client
