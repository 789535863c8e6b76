#pragma once

#include <string>
#include <string_view>

#include "producer/core/jobs/jobs.h"
#include "producer/core/waiting/backlog.h"

namespace drainq::producer {

// If the latest job with the debounce key of `options` is waiting, gives it this payload and this
// delay, and returns it. Otherwise the caller makes a job, which waits behind any that runs.
Job debounce(const Meta& meta, Jobs& jobs, Backlog& backlog, const std::string& queue,
             const wire::JobOptions& options, std::string_view payload);

}  // namespace drainq::producer
