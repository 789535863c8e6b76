#pragma once

#include "producer/core/requests/views.h"

// What operators do to jobs and queues. Each throws UsageError before anything has changed.
namespace drainq::producer {

wire::Selected select(Books& books, Lifecycle& lifecycle, Sessions& sessions, Views& views,
                      const wire::Select& request);

void configure(Books& books, const wire::Configure& request);

}  // namespace drainq::producer
