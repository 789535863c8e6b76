#pragma once

#include "producer/core/jobs/idempotency_keys.h"
#include "producer/core/jobs/outcomes.h"
#include "producer/core/waiting/backlog.h"

namespace drainq::producer::conversion {

// The owners of the tables that the conversion writes. `Jobs` will not do, since it reads the
// leases and their chunks at once, before they are converted.
struct Tables {
  Tables(Ledger& of, ClockReading now, std::uint64_t seed) : ledger(of), meta(of, now, seed) {}

  void flush() {
    groups.flush();
    backlog.flush();
    causes.flush();
    chunks.flush();
    queues.flush();
    names.flush();
    meta.flush();
  }

  Ledger& ledger;
  Meta meta;
  Metrics metrics;
  News news;
  Names names{ledger, meta};
  Queues queues{ledger, metrics, meta.now()};
  Chunks chunks{ledger, meta};
  Histories histories{ledger, chunks};
  Batches batches{ledger, meta, names, chunks, histories, news};
  IdempotencyKeys keys{ledger, names, chunks, batches};
  Causes causes{ledger};
  Backlog backlog{ledger, meta, queues, chunks};
  IdLists groups{ledger};
};

}  // namespace drainq::producer::conversion
