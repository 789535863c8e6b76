#pragma once

#include "drainq/client.pb.h"
#include "producer/core/fleet/sessions.h"

namespace drainq::producer {

void describe_consumer(const Sessions& sessions, const Leases& leases, const Meta& meta,
                       const Session& session, wire::Consumer& out);

// Makes one consumer of the sessions of each process.
void join_pools(Sessions& sessions, google::protobuf::RepeatedPtrField<wire::Consumer>& consumers);

// Throws UsageError.
void answer_drain(Sessions& sessions, const Leases& leases, const Meta& meta,
                  const wire::Drain& request, wire::DrainReport& report);

}  // namespace drainq::producer
