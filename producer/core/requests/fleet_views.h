#pragma once

#include "drainq/client.pb.h"
#include "producer/core/fleet/sessions.h"

namespace drainq::producer {

void describe_consumer(const Sessions& sessions, const Leases& leases, const Meta& meta,
                       const Session& session, wire::Consumer& out);

// Throws UsageError.
void answer_drain(Sessions& sessions, const Leases& leases, const Meta& meta,
                  const wire::Drain& request, wire::DrainReport& report);

}  // namespace drainq::producer
