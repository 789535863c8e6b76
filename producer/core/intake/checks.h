#pragma once

#include <cstdint>

#include "drainq/client.pb.h"
#include "ledger/records.pb.h"

// What a Submit must satisfy before anything is stored. Both throw UsageError.
namespace drainq::producer {

// Returns how many inputs it has.
std::uint64_t check_submit(const wire::Submit& request);

void check_owner(const stored::Batch& batch, const wire::Submit& request);

}  // namespace drainq::producer
