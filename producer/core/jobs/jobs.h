#pragma once

#include "producer/core/jobs/idempotency_keys.h"
#include "producer/core/jobs/leases.h"
#include "producer/core/jobs/outcomes.h"
#include "producer/core/ledger/keys.h"

namespace drainq::producer {

// Which of a job's rows are about to be read.
struct Needs {
  bool batch = false;
  bool history = false;
  bool checkpoint = false;
  bool payload = false;
  bool new_payload = false;  // Only one that has replaced the chunk's.
};

// The way into this folder: what is stored of jobs, wherever they wait. Each table has one owner
// here, which also purges it.
struct Jobs {
  Jobs(Ledger& its_ledger, Meta& its_meta, Names& names, Metrics& metrics)
      : ledger(its_ledger),
        meta(its_meta),
        queues(ledger, metrics, meta.now()),
        chunks(ledger, meta),
        histories(ledger, chunks),
        batches(ledger, meta, names, chunks, histories, news),
        keys(ledger, names, chunks, batches),
        leases(ledger, queues, chunks),
        causes(ledger),
        outcomes(ledger, meta, chunks, queues, batches, causes, news) {}

  [[nodiscard]] bool deleting(Job job) const {
    return batches.deleting.contains(job.batch()) || queues.deleting.contains(job.queue());
  }

  // On a remote store, fetches those rows of all the jobs in one round trip.
  void read_ahead(std::span<const Job> jobs, Needs needs) {
    if (!ledger.remote()) return;
    std::vector<Scan> scans;
    const auto want = [&](Table table, const Key& key) { scans.push_back(exactly(table, key)); };
    Job last;
    for (const Job job : jobs) {
      const JobState& state = job.state();
      if (needs.batch && !job.single() && (!last || last.batch() != job.batch()) &&
          !batches.is_cached(job.batch())) {
        want(Table::batches, descending(job.batch()));
      }
      if (needs.history && state.history) want(Table::histories, numbered(job.id));
      if (needs.checkpoint && state.checkpoint) want(Table::checkpoints, numbered(job.id));
      if ((needs.payload || needs.new_payload) && state.replaced)
        want(Table::new_payloads, numbered(job.id));
      if (needs.payload && job.chunk != last.chunk && !job.chunk->payloads) {
        want(Table::payloads, numbered(job.chunk->last()));
      }
      last = job;
    }
    ledger.read_ahead(std::move(scans));
  }

  // Removes final jobs of one chunk from every table.
  void purge(std::span<const Job> gone) {
    for (const Job job : gone) {
      chunks.purge_payload(job);
      histories.purge(job);
      keys.purge(job);
      if (job.single()) batches.purge_single(job);
      if (job.state().awaited) news.graph.ended.push_back(job.id);
      if (job.dependent()) news.graph.dependent_sets.push_back(job.part().first);
      if (job.state().step_rows) news.steps.push_back({StepNews::Kind::purged, job.id});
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

  Ledger& ledger;
  Meta& meta;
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

// The base of a mechanism that works on the stored jobs.
class UsesJobs {
 public:
  explicit UsesJobs(Jobs& jobs) : jobs_(jobs) {}

 protected:
  Jobs& jobs_;
  Ledger& ledger_ = jobs_.ledger;
  Meta& meta_ = jobs_.meta;
};

}  // namespace drainq::producer
