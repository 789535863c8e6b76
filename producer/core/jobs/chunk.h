#pragma once

#include <google/protobuf/arena.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/ids.h"
#include "ledger/records.pb.h"
#include "producer/core/ledger/repeated_bytes.h"

namespace drainq::producer {

// Reports and chunks hold thousands of small messages that die together. On the heap, allocating
// them would be the largest part of the producer's work.
using google::protobuf::Arena;

struct Lease;

// Numbers batches inside the store, so that a name is free again as soon as its batch expires.
// A batch that is one job, a Single, has no rows: its number is minus that job's id.
using BatchNumber = std::int64_t;

// The numbers are stored. A running job keeps the place that it was taken from.
enum class Place : std::uint8_t {
  gone = 0,
  succeeded = 1,
  failed = 2,
  cancelled = 3,
  ready = 4,
  delayed = 5,
  grouped = 6,
  blocked = 7,
};

// What a job's last run was suspended for. A signal also stands for children. The numbers are
// stored.
enum class Awaits : std::uint8_t { nothing, time, children, signal };

// All that changes about a job, but for what its history and its outcome have.
struct JobState {
  // Waiting: when it could first run, or will. Final: when it ended.
  std::int64_t time = 0;
  Lease* lease = nullptr;      // Not stored: leases are.
  std::uint32_t attempts = 0;  // Failed ones, while it is not final.
  std::uint16_t outcome = 0;   // While it is final: its row's key, counted from the chunk's first.
  std::uint16_t part = 0;
  Place place = Place::gone;
  Awaits awaits = Awaits::nothing;
  bool history : 1 = false;
  bool checkpoint : 1 = false;
  bool suspect : 1 = false;
  bool replaced : 1 = false;    // It has a row in `new_payloads`.
  bool debouncing : 1 = false;  // Its debounce key leads to it.
  bool revived : 1 = false;     // It was retried after its expiry, which no longer holds.
  bool awaited : 1 = false;     // It is a prerequisite.
  bool unmet : 1 = false;  // It was ended by how its prerequisites did, and comes back with them.
  bool outdated : 1 = false;         // A later job has its debounce key.
  bool large_output : 1 = false;     // It has a row in `outputs`.
  bool step_rows : 1 = false;        // It has had a step or a signal,
  bool stepped : 1 = false;          // and it has had a step.
  bool stopping : 1 = false;         // It runs, and was cancelled. Its lease stores this.
  bool report_deferred : 1 = false;  // Its run has ended, but the store has no room for the report.

  [[nodiscard]] bool final() const {
    return place >= Place::succeeded && place <= Place::cancelled;
  }
  [[nodiscard]] bool waiting() const { return place >= Place::ready && lease == nullptr; }
  [[nodiscard]] wire::State state() const;
};

// Jobs with consecutive ids that arrived together, in memory.
struct Chunk {
  struct Part {
    stored::Chunk::Part* record = nullptr;
    const std::string* queue = nullptr;
    JobId first = 0;
  };

  [[nodiscard]] JobId first() const { return record->first(); }
  [[nodiscard]] JobId last() const { return record->last(); }

  // Fills `parts` and the states' `part` from the record.
  void index();
  void encode_states(stored::States& out) const;
  void decode_states(const stored::States& in);

  Arena arena;
  stored::Chunk* record = Arena::CreateMessage<stored::Chunk>(&arena);
  std::vector<Part> parts;
  std::vector<JobState> states;
  RepeatedBytes keys;
  std::optional<RepeatedBytes> payloads;

  // Chunks keeps these.
  std::size_t weight = 0;
  std::uint64_t used = 0;
  std::uint32_t leases = 0;
  bool dirty = false;
  bool record_dirty = false;
};

inline bool has_prerequisites(const wire::JobOptions& options) {
  return !options.after_jobs().empty() || !options.after_batches().empty();
}

inline std::size_t header_bytes(const wire::JobOptions& options) {
  std::size_t bytes = 0;
  for (const wire::Header& header : options.headers()) bytes += header.ByteSizeLong();
  return bytes;
}

template <class One, class Other>
bool same_headers(const One& one, const Other& other) {
  return std::ranges::equal(one.headers(), other.headers(), [](const auto& a, const auto& b) {
    return a.name() == b.name() && a.value() == b.value();
  });
}

// One job. It lasts until the next flush, or for as long as it runs.
struct Job {
  Chunk* chunk = nullptr;
  JobId id = 0;

  explicit operator bool() const { return chunk != nullptr; }

  // Change it through Chunks::edit.
  [[nodiscard]] const JobState& state() const { return chunk->states[id - chunk->first()]; }
  [[nodiscard]] const Chunk::Part& part() const { return chunk->parts[state().part]; }
  [[nodiscard]] const std::string& queue() const { return *part().queue; }
  [[nodiscard]] const wire::JobOptions& options() const { return part().record->options(); }
  // Which options() lacks.
  [[nodiscard]] std::string_view idempotency_key() const {
    const std::size_t index = id - chunk->first();
    return index < chunk->keys.size() ? chunk->keys.at(index) : std::string_view{};
  }
  [[nodiscard]] bool final() const { return state().final(); }
  [[nodiscard]] bool waiting() const { return state().waiting(); }
  [[nodiscard]] bool dependent() const {
    return !options().after_jobs().empty() || !part().record->after_batches().empty();
  }
  // A duplicate input of a batch. It never runs, but ends as the job that has its key does.
  [[nodiscard]] bool stand_in() const { return part().record->stand_in(); }
  [[nodiscard]] JobId shown_id() const { return stand_in() ? options().after_jobs(0) : id; }
  [[nodiscard]] bool single() const { return part().record->batch() == 0; }
  [[nodiscard]] bool indexed_single() const {
    return single() && !part().record->single().unindexed();
  }
  [[nodiscard]] BatchNumber batch() const {
    return single() ? -static_cast<BatchNumber>(id) : part().record->batch();
  }
  [[nodiscard]] std::uint64_t index() const {
    return part().record->first_index() + id - part().first;
  }
  [[nodiscard]] std::int64_t submitted_at() const { return chunk->record->submitted_at(); }
  // On the queue clock.
  [[nodiscard]] std::int64_t stored_at() const { return chunk->record->due(); }
  [[nodiscard]] bool expires() const {
    return options().expiry_case() != wire::JobOptions::EXPIRY_NOT_SET;
  }
  [[nodiscard]] std::int64_t expiry() const {
    return stored_at() + (options().has_expires_at()
                              ? options().expires_at() - submitted_at()
                              : static_cast<std::int64_t>(options().expires_ms()));
  }
  [[nodiscard]] bool expired(std::int64_t now) const {
    return expires() && expiry() <= now && !state().revived;
  }
  // When its options let it start.
  [[nodiscard]] std::int64_t due() const { return chunk->record->due() + part().record->delay(); }
  [[nodiscard]] JobId outcome_key() const { return chunk->first() + state().outcome; }
  [[nodiscard]] std::uint32_t max_attempts() const;
  // Whether an earlier run of it has ended. A checkpoint makes a history too, and is no such sign.
  // After a suspension it counts as a new job.
  [[nodiscard]] bool has_run() const {
    const JobState& now = state();
    return now.awaits == Awaits::nothing &&
           (now.attempts > 0 || now.suspect || (now.history && !now.checkpoint));
  }
};

// The chunk's jobs from `first` to `last` that are not gone, and that `passes` is true of.
template <class Passes>
std::vector<Job> jobs_where(Chunk& chunk, const Passes& passes, JobId first = 0,
                            JobId last = UINT64_MAX) {
  std::vector<Job> found;
  last = std::min(last, chunk.last());
  for (Job job{&chunk, std::max(first, chunk.first())}; job.id <= last; ++job.id) {
    if (job.state().place != Place::gone && passes(job)) found.push_back(job);
  }
  return found;
}

// A job that is about to be made.
struct Newcomer {
  const std::string* queue;
  const wire::JobOptions* options;
};

}  // namespace drainq::producer
