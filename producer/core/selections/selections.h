#pragma once

#include <optional>
#include <span>
#include <vector>

#include "producer/core/dependencies/vetting.h"
#include "producer/core/selections/receipts.h"
#include "producer/core/views/job_views.h"

namespace drainq::producer {

// Lists, retries and cancels jobs, a step at a time.
class Selections {
 public:
  Selections(Ledger& ledger, const Meta& meta, Jobs& jobs, Doom& doom, Lifecycle& lifecycle,
             Vetting& vetting, Sessions& sessions, JobViews& views)
      : ledger_(ledger),
        meta_(meta),
        jobs_(jobs),
        doom_(doom),
        lifecycle_(lifecycle),
        vetting_(vetting),
        sessions_(sessions),
        views_(views),
        matcher_(jobs.chunks, jobs.histories),
        receipts_(ledger) {}

  // A retry ends its batch's stop, and so has to wait until that has cancelled all that it will.
  bool must_wait(const wire::Select& request, const Budget& budget) {
    return request.action() == wire::Select::RETRY && !request.dry_run() &&
           (doom_.sweeping() || !vetting_.may_retry(budget));
  }

  // Throws UsageError before anything has changed.
  void step(const wire::Select& request, Arena& arena, wire::Selected& answer);

 private:
  Filter filter_of(const wire::Select& request);
  std::optional<JobId> narrow(const wire::Match& match, std::vector<Job>& jobs,
                              OutcomeReader& reader);
  bool retry(const wire::Select& request, Job job, OutcomeReader& reader, wire::Selected& answer);
  void retry_duplicate(const wire::Select& request, Job job, OutcomeReader& reader,
                       wire::Selected& answer);
  std::size_t apply(const wire::Select& request, std::span<const Job> jobs, OutcomeReader& reader,
                    const Budget& budget, wire::Selected& answer);

  Ledger& ledger_;
  const Meta& meta_;
  Jobs& jobs_;
  Doom& doom_;
  Lifecycle& lifecycle_;
  Vetting& vetting_;
  Sessions& sessions_;
  JobViews& views_;
  Matcher matcher_;
  Receipts receipts_;
};

}  // namespace drainq::producer
