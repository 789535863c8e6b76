#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "producer/core/jobs/chunks.h"

namespace drainq::producer {

// Jobs in the order of their states' times, or of their expiries. A row has those of one chunk and
// one time.
class Timers {
 public:
  enum class Kind : char { delay = 'd', keep = 'k', expiry = 'x' };

  struct Due {
    Key key;
    std::vector<JobId> ids;
  };

  Timers(Ledger& ledger, Chunks& chunks, Kind kind)
      : ledger_(ledger), chunks_(chunks), kind_(kind) {}

  void set(Job job);
  void read_ahead_clear(std::span<const Job> jobs);
  void clear(Job job);
  bool discard(Job job);  // For a timer that may have gone off. Returns whether it had not.

  // The first few rows up to `time`. The caller takes as many as it has room for, in order.
  std::vector<Due> due(std::int64_t time);
  std::vector<Job> take(const Due& row);  // Without any that have been purged.

  // Some of the jobs that are due at `time`, the earliest among them. They come chunk by chunk, so
  // that times in any order cost about the same.
  std::vector<Job> take_due(std::int64_t time, const Budget& budget);

  // No timer is earlier.
  [[nodiscard]] std::int64_t next() const { return next_; }

  void flush();

 private:
  [[nodiscard]] std::int64_t time_of(Job job) const {
    return kind_ == Kind::expiry ? job.expiry() : job.state().time;
  }
  [[nodiscard]] std::string name(std::int64_t time) const;
  [[nodiscard]] Scan rows_near(Job job) const;
  std::vector<Due> rows_until(std::int64_t time, std::size_t most);
  void read_ahead_chunks(std::span<const Due> rows);

  Ledger& ledger_;
  Chunks& chunks_;
  Kind kind_;
  std::map<std::pair<std::int64_t, JobId>, IdSet> unwritten_;  // By time and chunk.
  std::int64_t next_ = lowest_number;
};

}  // namespace drainq::producer
