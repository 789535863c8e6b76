#pragma once

#include <string>
#include <string_view>

#include "producer/core/jobs/chunks.h"

// Outputs that are too large for a row of outcomes. A job has its own in a row. The stand-ins of a
// job share one copy, which lasts as long as any of them, since they may outlive that job.
namespace drainq::producer::outputs {

void put(Ledger& ledger, Job job, std::string_view output);
std::string get(Ledger& ledger, Job job);
void erase(Ledger& ledger, Job job);

}  // namespace drainq::producer::outputs
