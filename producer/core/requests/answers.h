#pragma once

#include <cstdint>
#include <span>

#include "producer/core/deletions/deletions.h"
#include "producer/core/failures/failures.h"
#include "producer/core/intake/submit.h"
#include "producer/core/logs/logs.h"
#include "producer/core/requests/pending.h"
#include "producer/core/schedules/declarations.h"
#include "producer/core/schedules/schedule_requests.h"
#include "producer/core/selections/selections.h"
#include "producer/core/status/status.h"
#include "producer/core/upkeep/backups.h"
#include "producer/core/upkeep/retention.h"

namespace drainq::producer {

// Takes each kind of request to the part that answers it.
struct Answers {
  enum class Result : std::uint8_t {
    answered,
    held,   // Its watch is set.
    later,  // It is to be given again in the next turn, which comes at once unless it has a watch.
  };

  void foresee(std::span<const wire::Request* const> requests);

  // `reply` is on an arena. Throws UsageError.
  Result respond(Pending& pending, bool may_hold, const Budget& budget, wire::Reply& reply);

  Ledger& ledger;
  Meta& meta;
  Jobs& jobs;
  Tenants& tenants;
  Sessions& sessions;
  Vetting& vetting;
  Intake& intake;
  JobViews& job_views;
  StatusViews& status_views;
  Selections& selections;
  Retention& retention;
  Backups& backups;
  Verdicts& verdicts;
  FailureViews& failure_views;
  LogViews& log_views;
  Deletions& deletions;
  ScheduleRequests& schedules;
  Declarations& declarations;

 private:
  Result submit(const wire::Submit& request, const Budget& budget, wire::Reply& reply);
  Result results(Pending& pending, bool may_hold, wire::ResultsPage& page);
  Result drain(Pending& pending, bool may_hold, wire::DrainReport& report);
  void configure(const wire::Configure& request);
};

}  // namespace drainq::producer
