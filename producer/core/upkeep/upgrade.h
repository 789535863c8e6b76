#pragma once

#include "producer/core/jobs/jobs.h"
#include "producer/core/waiting/backlog.h"

namespace drainq::producer {

// One step of moving the waiting jobs of a format 1 store into the backlog. Nothing else may be
// done with the store until Meta says that it is upgraded. Each step stands by itself, so a kill
// between two of them loses nothing.
void upgrade_step(Ledger& ledger, Meta& meta, Jobs& jobs, Backlog& backlog);

}  // namespace drainq::producer
