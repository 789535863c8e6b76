#pragma once

#include <google/protobuf/repeated_field.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/ids.h"

namespace drainq::producer {

// Job ids in order. Consecutive ones are kept as a run, so a thousand of them cost no more than
// two.
class IdSet {
 public:
  using Encoded = google::protobuf::RepeatedField<std::uint64_t>;

  static IdSet decode(const Encoded& numbers);
  static IdSet range(JobId first, JobId last);
  void encode(Encoded& numbers) const;

  void insert(JobId id);
  bool erase(JobId id);  // Whether it was there.

  // Splits off the first `count` runs.
  IdSet take_runs(std::size_t count);
  // All of `later` are above these.
  void append(const IdSet& later);

  // Adds the lowest ids to `out`, until that has `most`.
  void copy_to(std::vector<JobId>& out, std::size_t most = SIZE_MAX) const;
  [[nodiscard]] std::vector<JobId> all() const;

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] std::size_t runs() const { return runs_.size(); }
  [[nodiscard]] JobId front() const { return runs_.front().first; }
  [[nodiscard]] JobId back() const { return runs_.back().last; }

 private:
  struct Run {
    JobId first = 0;
    JobId last = 0;
  };

  void push(Run run);

  std::vector<Run> runs_;
  std::uint64_t size_ = 0;
};

}  // namespace drainq::producer
