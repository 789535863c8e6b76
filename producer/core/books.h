#pragma once

#include "producer/core/jobs/batches.h"
#include "producer/core/jobs/leases.h"
#include "producer/core/jobs/outcomes.h"
#include "producer/core/jobs/queues.h"
#include "producer/core/jobs/segments.h"
#include "producer/core/ledger/ledger.h"
#include "producer/core/ledger/meta.h"
#include "producer/core/waiting/backlog.h"

namespace drainq::producer {

// All that is durable. A job is in `segments`, and in exactly one of `backlog`, `leases` and
// `outcomes`; only Lifecycle moves it between them.
struct Books {
  Books(Store& store, std::size_t journal_bytes, Metrics& metrics, Moment now)
      : ledger(store, journal_bytes), meta(ledger, now), queues(ledger, metrics, meta.now()) {}

  // Hands what is cached to the ledger, for its commit.
  void flush() {
    leases.flush();
    batches.flush();
    queues.flush();
    meta.flush();
  }

  // The segment of a job that users can still see, or null.
  SegmentPtr visible(JobId job) {
    auto segment = segments.find(job);
    return segment && !batches.get(segment->batch()).expired() ? segment : nullptr;
  }

  Ledger ledger;
  Meta meta;
  Queues queues;
  Batches batches{ledger, meta};
  Segments segments{ledger};
  Backlog backlog{ledger, meta, queues, segments};
  Leases leases{ledger, queues, segments};
  Outcomes outcomes{ledger, queues, batches};
};

}  // namespace drainq::producer
