// Consumers as clients see them.
#pragma once

#include "producer/core/parts.h"

namespace drainq::producer {

void describe_consumer(Parts& parts, const Session& session, wire::Consumer& out);

// Makes one consumer of the sessions of each process.
void join_pools(Sessions& sessions, google::protobuf::RepeatedPtrField<wire::Consumer>& consumers);

}  // namespace drainq::producer
