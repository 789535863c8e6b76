#pragma once

#include <memory>

#include "producer/core/core.h"
#include "producer/core/dependencies/prerequisite_check.h"
#include "producer/core/fleet/sessions.h"
#include "producer/core/requests/requests.h"
#include "producer/core/steps/step_rows.h"
#include "producer/core/upkeep/large_message_limit.h"
#include "producer/core/upkeep/retention.h"

namespace drainq::producer {

// What outlives a reload of the store.
struct ProcessState {
  Metrics metrics;
  SendBuffer send_buffer;
  Requests requests{send_buffer, metrics};
  Readers readers;
  LargeMessageLimit size_limit;
};

// The mechanisms that features share, on one opening of the store.
struct Parts {
  std::unique_ptr<Store> store;
  CoreOptions options;
  ProcessState& process;
  ClockReading opened;

  Ledger ledger{*store, options.sizes};
  Meta meta{ledger, opened, options.seed, *store};
  Names names{ledger, meta};
  Jobs jobs{ledger, meta, names, process.metrics};
  RequestKinds kinds{};
  Backlog backlog{ledger, meta, jobs.queues, jobs.chunks};
  Timers kept{ledger, jobs.chunks, Timers::Kind::keep};
  PendingCancels pending_cancels{jobs};
  Lifecycle lifecycle{jobs, backlog, kept, pending_cancels, options.seed};
  Dependencies dependencies{jobs, backlog, pending_cancels, lifecycle};
  PrerequisiteCheck prerequisite_check{jobs, backlog, lifecycle, dependencies};
  StepRows steps{jobs, backlog};
  Verdicts verdicts{jobs, process.metrics, options.quarantines};
  Sessions sessions{jobs, lifecycle, verdicts, process.send_buffer, options.consumer_timeout};
  Purge purge{jobs, backlog, kept, dependencies.graph()};
  Retention retention{jobs, kept, dependencies.graph(), purge, process.readers, options.keep};
};

// The base of a feature's class.
class UsesParts : public UsesJobs {
 public:
  explicit UsesParts(Parts& parts) : UsesJobs(parts.jobs), parts_(parts) {}

 protected:
  Parts& parts_;
};

}  // namespace drainq::producer
