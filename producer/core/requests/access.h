// What a key or a token may do and see. Every request with a sender passes through here, whether it
// came over ZeroMQ or HTTP.
#pragma once

#include "drainq/consumer.pb.h"
#include "producer/core/principal.h"
#include "producer/core/requests/answers.h"

namespace drainq::producer {

// These throw Refused, and log it. A request that spans queues is narrowed to the sender's.
void authorize(const Principal& sender, wire::Request& request, Answers& parts);
void authorize(const Principal& sender, const wire::FromConsumer& message, const Leases& leases);
void authorize(const Principal& sender, const wire::Reports& reports, const Leases& leases);

// Takes out what the sender's role may not see, and what is about queues that are not its own.
void conceal(const Rights& rights, wire::Reply& reply);

}  // namespace drainq::producer
