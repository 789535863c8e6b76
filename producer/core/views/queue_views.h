// Queues and batches as clients see them.
#pragma once

#include <string>

#include "producer/core/parts.h"

namespace drainq::producer {

// Why the queue's waiting jobs do not move.
wire::Blocker queue_blocker(Parts& parts, const std::string& queue_name);

void describe_batch(Parts& parts, BatchNumber number, wire::Batch& out);

// It reads nothing, but for the busiest tenants of a queue that limits its tenants.
void describe_queue(Parts& parts, const std::string& name, wire::Queue& out,
                    bool reads_tenants = true);

}  // namespace drainq::producer
