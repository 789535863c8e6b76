#pragma once

#include "producer/core/parts.h"
#include "producer/core/schedules/schedule_requests.h"

namespace drainq::producer {

void serve_status(Parts& parts, ScheduleRequests& schedules);

}  // namespace drainq::producer
