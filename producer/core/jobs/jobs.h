#pragma once

#include "producer/core/jobs/idempotency_keys.h"
#include "producer/core/jobs/leases.h"
#include "producer/core/jobs/outcomes.h"

namespace drainq::producer {

// The way into this folder: what is stored of jobs, wherever they wait. Each table has one owner
// here, which also purges it.
struct Jobs {
  Jobs(Ledger& ledger, Meta& meta, Names& names, Metrics& metrics)
      : queues(ledger, metrics, meta.now()),
        chunks(ledger, meta),
        histories(ledger, chunks),
        batches(ledger, meta, names, chunks, histories, news),
        keys(ledger, names, chunks, batches),
        leases(ledger, queues, chunks),
        causes(ledger),
        outcomes(ledger, meta, chunks, queues, batches, causes, news) {}

  [[nodiscard]] bool deleting(Job job) const {
    return batches.deleting(job.batch()) || queues.deleting(job.queue());
  }

  // Removes final jobs of one chunk from every table.
  void purge(std::span<const Job> gone) {
    for (const Job job : gone) {
      chunks.purge_payload(job);
      histories.purge(job);
      keys.purge(job);
      if (job.single()) batches.purge_single(job);
      if (job.state().awaited) news.graph.ended.push_back(job.id);
      if (job.dependent()) news.graph.gates.push_back(job.part().first);
    }
    outcomes.purge(gone);
  }

  // Hands what is cached to the ledger, for its commit.
  void flush() {
    leases.flush();
    causes.flush();
    chunks.flush();
    batches.flush();
    queues.flush();
    news.clear();
  }

  News news;
  Queues queues;
  Chunks chunks;
  Histories histories;
  Batches batches;
  IdempotencyKeys keys;
  Leases leases;
  Causes causes;
  Outcomes outcomes;
};

}  // namespace drainq::producer
