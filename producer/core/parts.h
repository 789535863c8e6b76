#pragma once

#include <memory>
#include <utility>

#include "producer/core/core.h"
#include "producer/core/dependencies/vetting.h"
#include "producer/core/fleet/sessions.h"
#include "producer/core/requests/requests.h"
#include "producer/core/upkeep/retention.h"

namespace drainq::producer {

// What outlives a reload of the store.
struct Lasting {
  Metrics metrics;
  Outbox outbox;
  Requests requests{outbox, metrics};
  Readers readers;
};

// The mechanisms that features share, on one opening of the store.
struct Parts {
  std::unique_ptr<Store> store;
  CoreOptions options;
  Lasting& lasting;
  Moment opened;

  Ledger ledger{*store, options.sizes};
  Meta meta{ledger, opened, options.seed, *store};
  Names names{ledger, meta};
  Jobs jobs{ledger, meta, names, lasting.metrics};
  RequestKinds kinds{};
  Backlog backlog{ledger, meta, jobs.queues, jobs.chunks};
  Timers kept{ledger, jobs.chunks, Timers::Kind::keep};
  Doom doom{ledger, meta, jobs};
  Lifecycle lifecycle{meta, jobs, backlog, kept, doom, options.seed};
  Dependencies dependencies{ledger, meta, jobs, backlog, doom, lifecycle};
  Vetting vetting{ledger, meta, jobs, backlog, lifecycle, dependencies};
  Verdicts verdicts{ledger, meta, jobs, lasting.metrics, options.quarantines};
  Sessions sessions{
      ledger, meta, jobs.leases, lifecycle, verdicts, lasting.outbox, options.consumer_timeout};
  Purge purge{ledger, meta, jobs, backlog, kept, dependencies.graph()};
  Retention retention{ledger,          meta,        jobs, kept, dependencies.graph(), purge,
                      lasting.readers, options.keep};
};

}  // namespace drainq::producer
