#pragma once

#include "producer/core/fleet/sessions.h"

namespace drainq::producer {

// Stores the inputs of `request` that its batch does not have yet.
// Throws UsageError before anything has changed.
wire::Submitted submit(Books& books, Lifecycle& lifecycle, Sessions& sessions,
                       wire::Submit& request);

}  // namespace drainq::producer
