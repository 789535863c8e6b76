#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "producer/core/jobs/chunk.h"
#include "producer/core/ledger/ledger.h"
#include "producer/core/ledger/meta.h"

namespace drainq::producer {

// Where new jobs belong, and what they share.
struct Origin {
  const std::string& queue;
  const wire::JobOptions& options;
  BatchNumber batch = 0;  // 0 for a Single.
  const stored::Single* single = nullptr;
  std::int64_t due = 0;
  std::span<const BatchNumber> after_batches;
  bool stand_in = false;
  std::int64_t debounced_since = 0;
};

// What was submitted and the state of each job, behind a bounded cache. It also owns the index
// from a batch to its chunks.
class Chunks {
 public:
  Chunks(Ledger& ledger, Meta& meta) : ledger_(ledger), meta_(meta) {}

  // Adds a job, which the caller then admits. With `like_last` it has the origin of the one before.
  Job add(const Origin& origin, std::uint64_t index, std::string_view payload, bool like_last);
  // Ends the chunk that is being filled. Until then next_in() does not see it.
  void seal();

  // Returns for how many of them, from the first on: one round trip brings only so much.
  std::size_t read_ahead(std::span<const JobId> ids, bool with_payloads = false);
  void read_ahead_batches(std::span<const BatchNumber> batches);  // Their first chunks.

  Chunk* cached(JobId id);
  Job find(JobId id);  // False if it has no chunk.
  Job get(JobId id);   // For a job that another row refers to.

  // The first chunk with a job from `id` on, of any batch or of one; null if there is none.
  Chunk* next(JobId id);
  Chunk* next_in(BatchNumber batch, JobId id);

  std::string_view payload(Job job);  // It lasts until the next call.
  // For a debounced job, which has its part to itself. It also takes the headers of `options`, so
  // ask the first.
  [[nodiscard]] bool can_take_headers(Job job, const wire::JobOptions& options) const;
  void replace_payload(Job job, std::string_view payload, const wire::JobOptions& options);
  void purge_payload(Job job);
  std::string preview(Job job) {
    return std::string{payload(job).substr(0, limits::preview_bytes)};
  }
  JobState& edit(Job job);

  // For a job that shares its part with no other.
  wire::JobOptions& edit_options(Job job);

  // Makes a Single the first job of a stored batch.
  void adopt(Job job, BatchNumber batch);
  // For when the batch has no job left in the chunk.
  void unlink(BatchNumber batch, const Chunk& chunk);

  // A chunk stays in memory while it has a lease.
  void pin(Chunk& chunk);
  void unpin(Chunk& chunk);
  [[nodiscard]] std::size_t pinned_bytes() const { return pinned_bytes_; }

  // A chunk whose jobs are all gone is erased.
  void flush();

 private:
  Chunk& load(const Row& row);
  void write(Chunk& chunk);
  void weigh(Chunk& chunk, std::size_t record_bytes);
  void drop_payloads(Chunk& chunk);
  void drop(Chunk& chunk);
  void trim();

  Ledger& ledger_;
  Meta& meta_;
  std::map<JobId, Chunk> cache_;  // By first job.
  Chunk* latest_ = nullptr;
  Chunk* open_ = nullptr;
  std::size_t open_bytes_ = 0;
  std::string open_options_;  // Of its last part, serialized.
  wire::JobOptions keyless_;  // These two only save allocations.
  std::string keyless_bytes_;
  std::vector<Chunk*> dirty_;
  std::string replaced_;  // The last such payload to be read.
  std::uint64_t uses_ = 0;
  std::size_t bytes_ = 0;
  std::size_t pinned_bytes_ = 0;
  std::size_t payload_bytes_ = 0;
};

}  // namespace drainq::producer
