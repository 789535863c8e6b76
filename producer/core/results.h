#pragma once

#include "producer/core/views.h"

namespace drainq::producer {

struct FoundResults {
  wire::ResultsPage page;
  JobId stopped_at = 0;  // The job that is not final and that the page could not pass, if any.
};

// The page of `batch` that `request` asks for, as things stand. Throws UsageError.
FoundResults find_results(Books& books, Views& views, BatchNumber batch,
                          const wire::Results& request);

}  // namespace drainq::producer
