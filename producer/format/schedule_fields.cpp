#include "producer/format/schedule_fields.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "common/ids.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/format/job_options.h"

namespace drainq::client {
namespace {

using Spellings = std::span<const std::string_view>;

// In the order of the wire's numbers.
constexpr auto missed_words = std::to_array<std::string_view>({"latest", "all", "skip"});
constexpr auto overlap_words = std::to_array<std::string_view>({"skip", "wait", "allow"});
constexpr auto skip_words = std::to_array<std::string_view>({"unknown", "missed", "overlap"});
constexpr auto change_words =
    std::to_array<std::string_view>({"unchanged", "created", "updated", "removed"});

std::string_view word_for(Spellings words, int number) {
  return static_cast<std::size_t>(number) < words.size() ? words[number] : "unknown";
}

int number_for(Spellings words, std::string_view text) {
  const auto found = std::ranges::find(words, text);
  if (found != words.end()) return static_cast<int>(found - words.begin());
  throw UsageError(fmt::format("it is {}, {} or {}, not '{}'", words[0], words[1], words[2],
                               printable(text, limits::name_bytes)));
}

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
    spec.set_missed(static_cast<wire::ScheduleSpec::Missed>(number_for(missed_words, text)));
  } else if (name == "overlap") {
    spec.set_overlap(static_cast<wire::ScheduleSpec::Overlap>(number_for(overlap_words, text)));
  } else {
    std::string known = "queue, cron, every, tz, missed, overlap, payload";
    for (const JobOption& option : job_options) {
      if (option.on_schedule) known.append(", ").append(option.name);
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
  try {
    set_own_field(spec, name, text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", printable(name, limits::name_bytes), error.what()));
  }
}

void check_schedule(const wire::ScheduleSpec& spec) {
  check_name("schedule", spec.name());
  if (spec.payload().size() > limits::schedule_payload_bytes) {
    throw UsageError(fmt::format("schedule '{}': its payload may have {} KiB at most", spec.name(),
                                 limits::schedule_payload_bytes / limits::kib));
  }
}

wire::Request schedule_request(wire::Schedules::Action action, std::string_view name) {
  check_name("schedule", name);
  wire::Request request;
  wire::Schedules& about = *request.mutable_schedules();
  about.set_action(action);
  about.set_name(std::string{name});
  if (action == wire::Schedules::RUN) about.set_once(random_id());
  return request;
}

std::string_view name_of(wire::ScheduleSpec::Missed missed) {
  return word_for(missed_words, missed);
}

std::string_view name_of(wire::ScheduleSpec::Overlap overlap) {
  return word_for(overlap_words, overlap);
}

std::string_view name_of(wire::Schedule::Skip::Reason reason) {
  return word_for(skip_words, reason);
}

std::string_view name_of(wire::Schedule::Change change) { return word_for(change_words, change); }

}  // namespace drainq::client
