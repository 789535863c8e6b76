#include "producer/cli/output/schedule_text.h"

#include <spdlog/fmt/fmt.h>

#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/output/wording.h"
#include "producer/format/json_output.h"

namespace drainq::cli {
namespace {

std::string describe_timing(const wire::ScheduleSpec& spec) {
  if (!spec.has_cron()) return "every " + describe_ms(spec.every_ms());
  return printable(spec.tz().empty() ? spec.cron() : spec.cron() + " " + spec.tz());
}

std::string describe_next(const wire::Schedule& schedule) {
  if (schedule.paused()) return "paused";
  return schedule.next_at() == 0 ? "never" : format_time(schedule.next_at());
}

std::string describe_last(const wire::Schedule& schedule) {
  const wire::Schedule::Outcome& outcome = schedule.outcome();
  const std::string ended =
      fmt::format("job {} {}", outcome.job(), format::name_of(outcome.state()));
  if (schedule.last_job() == outcome.job()) return outcome.job() == 0 ? "-" : ended;
  return fmt::format("{}job {} has not ended", outcome.job() == 0 ? "" : ended + "; ",
                     schedule.last_job());
}

std::string describe_skip(const wire::Schedule& schedule) {
  if (!schedule.has_skip()) return {};
  const wire::Schedule::Skip& skip = schedule.skip();
  return fmt::format("{}{} ({})", format_time(skip.first_at()),
                     skip.last_at() == skip.first_at() ? "" : " to " + format_time(skip.last_at()),
                     skip.reason() == wire::Schedule::Skip::OVERLAP
                         ? "overlap: the last job had not ended"
                         : "missed: the producer was away");
}

}  // namespace

Table schedule_table() { return Table{{"NAME", "OWNER", "QUEUE", "WHEN", "NEXT", "LAST", "NOTE"}}; }

Table::Row schedule_row(const wire::Schedule& schedule) {
  std::string note = printable(schedule.trouble());
  const auto add = [&](const std::string& more) { note.append(note.empty() ? "" : "; ") += more; };
  if (schedule.has_overdue_ms()) add("overdue for " + describe_ms(schedule.overdue_ms()));
  if (schedule.has_skip()) add("skipped " + describe_skip(schedule));
  const wire::ScheduleSpec& spec = schedule.spec();
  return {spec.name(),
          spec.owner().empty() ? "-" : spec.owner(),
          spec.queue(),
          describe_timing(spec),
          describe_next(schedule),
          describe_last(schedule),
          note};
}

void print_schedule(std::string& out, const wire::Schedule& schedule) {
  const wire::ScheduleSpec& spec = schedule.spec();
  Table table{{"schedule", spec.name()}};
  const auto add = [&](const char* label, std::string_view text) {
    if (!text.empty()) table.add(label, text);
  };
  const auto time = [](std::int64_t at) { return at == 0 ? std::string{} : format_time(at); };
  add("owner", spec.owner());
  add("queue", spec.queue());
  add("when", describe_timing(spec));
  add("missed", format::name_of(spec.missed()));
  add("overlap", format::name_of(spec.overlap()));
  add("payload", preview(spec.payload()));
  std::string options;
  format::append_json(options, spec.options());
  add("options", printable(options));
  add("next", describe_next(schedule));
  add("held", time(schedule.held_at()));
  add("last", describe_last(schedule));
  add("error", printable(schedule.outcome().error()));
  add("succeeded", time(schedule.succeeded_at()));
  add("overdue", schedule.has_overdue_ms() ? describe_ms(schedule.overdue_ms()) : "");
  add("skipped", describe_skip(schedule));
  add("trouble", printable(schedule.trouble()));
  table.print(out);
}

std::string describe_change(const wire::Schedule& schedule, std::string_view change) {
  const std::string& former = schedule.former_owner();
  const std::string taken = former.empty() ? "" : ", and taken from " + former + " for now";
  return fmt::format("{}: {}{}{}", schedule.spec().name(), change, taken,
                     schedule.next_at() != 0 ? "; next at " + format_time(schedule.next_at())
                     : schedule.paused() && change != "paused" ? "; it is paused"
                                                               : "");
}

}  // namespace drainq::cli
