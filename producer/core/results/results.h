#pragma once

#include "producer/core/views/job_views.h"

namespace drainq::producer {

// Fills `page`, which is on an arena, with what `request` asks of `batch` as things stand. Returns
// the job that is not final and that the page could not pass, or 0. Throws UsageError.
JobId find_results(Ledger& ledger, Jobs& jobs, JobViews& views, BatchNumber batch,
                   const wire::Results& request, wire::ResultsPage& page);

}  // namespace drainq::producer
