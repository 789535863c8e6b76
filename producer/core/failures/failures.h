#pragma once

#include <memory>

#include "drainq/client.pb.h"
#include "producer/core/jobs/jobs.h"

namespace drainq::producer {

struct FailureCount;  // What one request has counted so far.

// Groups the failed jobs by cause, over as many turns as it takes, for one request at a time.
class FailureViews {
 public:
  FailureViews(Ledger& ledger, Jobs& jobs) : ledger_(ledger), jobs_(jobs) {}

  // Returns whether `report` is complete. The caller keeps `count`, which begins as null, between
  // the steps. Throws UsageError.
  bool step(const wire::Failures& request, std::shared_ptr<FailureCount>& count,
            wire::FailureReport& report);

 private:
  void count_row(const wire::Failures& request, const Row& row, FailureCount& count);
  bool find_examples(FailureCount& count, const Budget& budget);

  Ledger& ledger_;
  Jobs& jobs_;
  std::weak_ptr<FailureCount> active_;
};

}  // namespace drainq::producer
