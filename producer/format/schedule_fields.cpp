#include "producer/format/schedule_fields.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <string>

#include "common/ids.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"

namespace drainq::format {
namespace {

// The wire takes only UTF-8 in these fields.
std::string short_text(std::string_view text) {
  if (text.empty() || text.size() > limits::key_bytes || !is_utf8(text)) {
    throw UsageError(fmt::format("it must be UTF-8 text of 1 to {} bytes", limits::key_bytes));
  }
  return std::string{text};
}

void set_own_field(wire::ScheduleSpec& spec, std::string_view name, std::string_view text) {
  if ((name == "cron" && spec.has_every_ms()) || (name == "every" && spec.has_cron())) {
    throw UsageError("give either cron or every, not both");
  }
  if (name == "queue") {
    check_name("queue", text);
    spec.set_queue(std::string{text});
  } else if (name == "cron") {
    spec.set_cron(short_text(text));
  } else if (name == "every") {
    spec.set_every_ms(parse_duration(text).count());
  } else if (name == "tz") {
    spec.set_tz(short_text(text));
  } else if (name == "missed") {
    spec.set_missed(value_named<wire::ScheduleSpec::Missed>("it", text));
  } else if (name == "overlap") {
    spec.set_overlap(value_named<wire::ScheduleSpec::Overlap>("it", text));
  } else {
    std::string known = "queue, cron, every, tz, missed, overlap, payload";
    for (const JobOption& option : job_options) {
      if (option.on_schedule) add_clause(known, option.name);
    }
    throw UsageError("a schedule has no such field; it has " + known);
  }
}

}  // namespace

void set_schedule_field(wire::ScheduleSpec& spec, std::string_view name, std::string_view text) {
  const auto option = std::ranges::find(job_options, name, &JobOption::name);
  if (option != job_options.end() && option->on_schedule) {
    return set_job_option(*spec.mutable_options(), *option, text);
  }
  with_prefix(printable(name, limits::name_bytes), [&] { set_own_field(spec, name, text); });
}

void check_schedule(const wire::ScheduleSpec& spec) {
  check_name("schedule", spec.name());
  if (spec.payload().size() > limits::schedule_payload_bytes) {
    throw UsageError(fmt::format("schedule '{}': its payload may have {} KiB at most", spec.name(),
                                 limits::schedule_payload_bytes / limits::kib));
  }
}

wire::Schedules schedule_request(wire::Schedules::Action action, std::string_view name) {
  check_name("schedule", name);
  wire::Schedules about;
  about.set_action(action);
  about.set_name(std::string{name});
  if (action == wire::Schedules::RUN) about.set_once(random_id());
  return about;
}

wire::SetSchedules schedule_removal(std::string_view name) {
  check_name("schedule", name);
  wire::SetSchedules change;
  change.add_remove(std::string{name});
  return change;
}

}  // namespace drainq::format
