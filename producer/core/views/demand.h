#pragma once

#include <cstdint>

#include "producer/core/waiting/tenants.h"

namespace drainq::producer {

// How many slots the queue could keep busy now: the number for an autoscaler. Without `tenants` it
// reads nothing, and knows only of those that a dispatch has found to be held back.
std::uint64_t slots_wanted(const Queue& queue, Tenants* tenants, std::int64_t now);

}  // namespace drainq::producer
