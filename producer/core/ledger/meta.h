#pragma once

#include <cstdint>

#include "common/ids.h"
#include "ledger/records.pb.h"
#include "producer/core/core.h"
#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

// The counters that ids come from, and the queue clock.
//
// Delays, backoffs and retention count on the queue clock. While the producer runs it follows
// elapsed time, so a step of the wall clock neither stalls nor hastens anything. The wall clock
// only bridges the time between two producers, and even then the queue clock never goes back.
class Meta {
 public:
  Meta(Ledger& ledger, Moment now);

  void advance(Moment now);
  [[nodiscard]] std::int64_t now() const { return time_; }
  [[nodiscard]] std::int64_t unix_ms() const { return moment_.unix_ms; }
  [[nodiscard]] std::int64_t from_unix(std::int64_t at) const { return at + offset(); }
  [[nodiscard]] std::int64_t to_unix(std::int64_t time) const { return time - offset(); }

  [[nodiscard]] JobId last_job() const { return record_.last_job(); }
  JobId new_jobs(std::uint64_t count);  // The first of them.
  std::uint64_t new_batch();
  LeaseToken new_lease();

  // Makes the next flush write, which proves that the store can be written.
  void touch() { dirty_ = true; }
  void flush();

 private:
  [[nodiscard]] std::int64_t offset() const { return time_ - moment_.unix_ms; }

  Ledger& ledger_;
  stored::Meta record_;
  Moment moment_;
  std::int64_t time_ = 0;
  bool dirty_ = false;
};

}  // namespace drainq::producer
