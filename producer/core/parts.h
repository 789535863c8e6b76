#pragma once

#include <memory>
#include <utility>

#include "producer/core/core.h"
#include "producer/core/dependencies/prerequisite_check.h"
#include "producer/core/fleet/sessions.h"
#include "producer/core/requests/requests.h"
#include "producer/core/upkeep/retention.h"

namespace drainq::producer {

// What outlives a reload of the store.
struct ProcessState {
  Metrics metrics;
  SendBuffer send_buffer;
  Requests requests{send_buffer, metrics};
  Readers readers;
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
  PendingCancels pending_cancels{ledger, meta, jobs};
  Lifecycle lifecycle{meta, jobs, backlog, kept, pending_cancels, options.seed};
  Dependencies dependencies{ledger, meta, jobs, backlog, pending_cancels, lifecycle};
  PrerequisiteCheck prerequisite_check{ledger, meta, jobs, backlog, lifecycle, dependencies};
  Verdicts verdicts{ledger, meta, jobs, process.metrics, options.quarantines};
  Sessions sessions{ledger,
                    meta,
                    jobs.leases,
                    lifecycle,
                    verdicts,
                    process.send_buffer,
                    options.consumer_timeout};
  Purge purge{ledger, meta, jobs, backlog, kept, dependencies.graph()};
  Retention retention{ledger,          meta,        jobs, kept, dependencies.graph(), purge,
                      process.readers, options.keep};
};

}  // namespace drainq::producer
