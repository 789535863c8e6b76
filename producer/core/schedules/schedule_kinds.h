#pragma once

#include "producer/core/parts.h"
#include "producer/core/schedules/schedule_requests.h"

namespace drainq::producer {

// Adds SetSchedules, Schedules and Declare.
void serve_schedules(Parts& parts, ScheduleRequests& schedules);

}  // namespace drainq::producer
