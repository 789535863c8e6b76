// Schedules, for people.
#pragma once

#include <drainq/client.pb.h>

#include <string>

#include "producer/cli/output/table.h"

namespace drainq::cli {

Table schedule_table();
Table::Row schedule_row(const wire::Schedule& schedule);

void print_schedule(std::string& out, const wire::Schedule& schedule);

// "nightly: created; next at 2030-01-31T01:30:00.000Z".
std::string describe_change(const wire::Schedule& schedule, std::string_view change);

}  // namespace drainq::cli
