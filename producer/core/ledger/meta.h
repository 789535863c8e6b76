#pragma once

#include <cstdint>

#include "common/ids.h"
#include "ledger/records.pb.h"
#include "producer/core/ledger/id_set.h"
#include "producer/core/ledger/ledger.h"
#include "producer/core/messages.h"

namespace drainq::producer {

// What a store may come to use. A producer refuses a store with a feature that it lacks, so a new
// one takes no new format.
enum class Feature : std::uint8_t { dependencies, schedules, shelves, steps };

// The counters that ids come from, and the queue clock.
//
// Delays, backoffs and retention count on the queue clock. While the producer runs it follows
// elapsed time, so a step of the wall clock neither stalls nor hastens anything. The wall clock
// only bridges the time between two producers, and even then the queue clock never goes back.
class Meta {
 public:
  // Throws StoreRefused if the store needs a feature that this release lacks.
  Meta(Ledger& ledger, ClockReading now, std::uint64_t seed);
  // For a producer. If the ledger's `store` may have gone back in time, job ids jump ahead.
  Meta(Ledger& ledger, ClockReading now, std::uint64_t seed, Store& store);

  void advance(ClockReading now);
  [[nodiscard]] std::int64_t now() const { return time_; }
  [[nodiscard]] std::int64_t unix_ms() const { return clock_.unix_ms; }
  [[nodiscard]] std::int64_t from_unix(std::int64_t at) const { return at + offset(); }
  [[nodiscard]] std::int64_t to_unix(std::int64_t time) const { return time - offset(); }

  [[nodiscard]] JobId last_job() const { return record_.last_job(); }
  JobId new_job();
  // Whether the job is from before the store went back in time, and so may have run unrecorded.
  [[nodiscard]] bool predates_restore(JobId job) const { return job <= record_.restored_job(); }

  // No job after this one came to a batch that was already awaited, with prerequisites or a group.
  // Every cycle has such a job.
  [[nodiscard]] JobId last_late_job() const { return record_.last_late_job(); }
  void note_late_job(JobId job) { edit().set_last_late_job(job); }

  std::int64_t new_batch();
  LeaseToken new_lease();

  // The newest jobs that are batches of their own, which have no row to be listed by.
  [[nodiscard]] const IdSet& recent_singles() const { return recent_singles_; }
  void note_single(JobId job);

  [[nodiscard]] std::uint64_t name_seed() const { return record_.name_seed(); }

  // Call it on storing anything that a producer without the feature would mistake or ignore.
  void require(Feature feature);
  [[nodiscard]] bool uses(Feature feature) const;

  // Makes the next flush write, which proves that the store can be written.
  void touch() { dirty_ = true; }
  void flush();

 private:
  stored::Meta& edit() {
    touch();
    return record_;
  }
  [[nodiscard]] std::int64_t offset() const { return time_ - clock_.unix_ms; }
  [[nodiscard]] std::uint64_t microseconds() const;

  Ledger& ledger_;
  stored::Meta record_;
  IdSet recent_singles_;
  ClockReading clock_;
  std::int64_t time_ = 0;
  bool dirty_ = false;
};

}  // namespace drainq::producer
