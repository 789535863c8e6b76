#pragma once

#include "drainq/client.pb.h"
#include "producer/core/principal.h"

namespace drainq::producer {

// Takes out what the role may not see, and what is about queues that are not the sender's.
void conceal_status(const Rights& rights, wire::StatusReport& status);

}  // namespace drainq::producer
