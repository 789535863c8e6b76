#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "producer/core/jobs/batches.h"
#include "producer/core/jobs/causes.h"
#include "producer/core/jobs/queues.h"

namespace drainq::producer {

// A job, and how a run of it ended. The run belongs to the caller.
struct Ending {
  Job job;
  wire::Run* run = nullptr;
};

// Of a job that is final after this run.
inline Place place_after(const wire::Run& run) {
  if (run.end() == wire::Run::SUCCEEDED) return Place::succeeded;
  return run.end() == wire::Run::CANCELLED ? Place::cancelled : Place::failed;
}

inline IdSet jobs_in(const stored::Outcomes& row, JobId key, std::size_t runs) {
  return row.ids().empty() ? IdSet::range(key - runs + 1, key) : IdSet::decode(row.ids());
}

// The rows of outcomes that one request has read. A run is parsed only when it is asked for.
class OutcomeReader {
 public:
  struct Parsed {
    stored::Outcomes record;  // Without its runs.
    RepeatedBytes runs;
    std::vector<JobId> ids;
    Chunk* reopened_in = nullptr;  // Set once a job of it is no longer final.
  };

  // Large outputs have rows of their own, which those who show no output need not read.
  enum class Outputs : std::uint8_t { all, small };

  explicit OutcomeReader(Ledger& ledger, Outputs outputs = Outputs::all)
      : ledger_(ledger), outputs_(outputs) {}

  // These are for final jobs.
  void read_ahead(std::span<const Job> jobs);
  Parsed& row(Job job);
  std::string_view bytes(Job job);  // Of its wire::Run, which lacks a large output.
  void read(Job job, wire::Run& run);
  wire::Run run(Job job);
  void name_consumer(Job job, wire::Run& run);  // And its release.

  std::map<JobId, Parsed>& rows() { return rows_; }

 private:
  Ledger& ledger_;
  Outputs outputs_;
  std::map<JobId, Parsed> rows_;
};

// The final jobs: their outcomes, the order in which they ended, and the counts of them in their
// batches and queues.
class Outcomes {
 public:
  struct LogEntry {
    std::int64_t time = 0;
    IdSet ids;
  };

  Outcomes(Ledger& ledger, Meta& meta, Chunks& chunks, Queues& queues, Batches& batches,
           Causes& causes, News& news)
      : ledger_(ledger),
        meta_(meta),
        chunks_(chunks),
        queues_(queues),
        batches_(batches),
        causes_(causes),
        news_(news) {}

  // The jobs are of one chunk.
  void record(const stored::Lease& under, std::span<Ending> endings);

  // Takes a final job out of the counts. After the last, rewrite() takes them out of their rows.
  // The reader is one of small outputs.
  void reopen(Job job, OutcomeReader& reader);
  void rewrite(OutcomeReader& reader);

  LogEntry log_entry(BatchNumber batch, std::uint64_t position);
  // Adds final jobs to the log of their stored batch, and returns their position.
  std::uint64_t log(BatchNumber batch, const IdSet& ids);

  // The jobs are final and of one chunk. It leaves them gone.
  void purge(std::span<const Job> jobs);
  // Erases the first entry that is left of the batch's log.
  void purge_log_entry(BatchNumber batch);

 private:
  void write(std::span<const Ending> endings, std::uint64_t log, const std::string& consumer,
             const std::string& release);
  void count(Job job, std::int64_t change);
  void erase_output(Job job);

  Ledger& ledger_;
  Meta& meta_;
  Chunks& chunks_;
  Queues& queues_;
  Batches& batches_;
  Causes& causes_;
  News& news_;
};

// Adds `change` to whichever of a record's three counts is that of `place`.
template <class Record>
void count_final(Record& record, Place place, std::int64_t change) {
  if (place == Place::succeeded) record.set_succeeded(record.succeeded() + change);
  if (place == Place::failed) record.set_failed(record.failed() + change);
  if (place == Place::cancelled) record.set_cancelled(record.cancelled() + change);
}

}  // namespace drainq::producer
