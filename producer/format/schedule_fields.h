// What users say of a schedule. A flag, a key in a file and a query parameter are all read here.
#pragma once

#include <drainq/client.pb.h>

#include <string_view>

namespace drainq::format {

// `name` is queue, cron, every, tz, missed, overlap or a job option. Throws UsageError, with the
// name in front.
void set_schedule_field(wire::ScheduleSpec& spec, std::string_view name, std::string_view text);

// Throws UsageError for what would not even reach the producer. That checks this and the rest.
void check_schedule(const wire::ScheduleSpec& spec);

// For an action on one schedule, and for its removal. These throw UsageError.
wire::Schedules schedule_request(wire::Schedules::Action action, std::string_view name);
wire::SetSchedules schedule_removal(std::string_view name);

}  // namespace drainq::format
