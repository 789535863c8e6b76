#pragma once

#include "producer/core/views/job_views.h"

namespace drainq::producer {

// A job's stderr: that of its ended runs from the store, and that of the run under way from its
// consumer, which sends it only when it is asked. Nothing of that is stored.
class LogViews {
 public:
  LogViews(Ledger& ledger, Jobs& jobs, Sessions& sessions, JobViews& job_views)
      : ledger_(ledger), jobs_(jobs), sessions_(sessions), job_views_(job_views) {}

  // Makes the consumer's answers news, for the requests that wait for them.
  void receive(const wire::Reports& reports);

  // Returns whether `page` is to be sent. If not, ask again at any news of the job, or soon.
  // Throws Refused.
  bool page(const wire::Logs& request, bool may_hold, Arena& arena, wire::LogPage& page);

 private:
  Ledger& ledger_;
  Jobs& jobs_;
  Sessions& sessions_;
  JobViews& job_views_;
};

}  // namespace drainq::producer
