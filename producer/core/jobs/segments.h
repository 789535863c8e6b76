#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "common/ids.h"
#include "ledger/records.pb.h"
#include "producer/core/jobs/batches.h"
#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

using Segment = stored::Segment;
using SegmentPtr = std::shared_ptr<const Segment>;

// A row of payloads or of outcomes ends before it passes either; one job may exceed the bytes
// alone.
inline constexpr std::size_t row_jobs = 1000;
inline constexpr std::size_t row_bytes = 64 * limits::kib;

std::uint32_t max_attempts(const Segment& segment);

// What was submitted: it never changes, and is read through bounded caches.
class Segments {
 public:
  explicit Segments(Ledger& ledger) : ledger_(ledger) {}

  SegmentPtr add(Segment segment, const stored::Payloads& payloads);
  void erase(const Segment& segment);

  SegmentPtr find(JobId job);  // Null if there is no such job.
  SegmentPtr get(JobId job);   // For a job that another row refers to.

  // The segment of the first job from `job` on, in any batch or in one; null if there is none.
  SegmentPtr next(JobId job);
  SegmentPtr next_in(BatchNumber batch, JobId job);

  // The reference lasts until the next call.
  const std::string& payload(const Segment& segment, JobId job);

  // Moves or copies the payloads from `first` to `out`, until they pass `max_bytes` or reach
  // `last`. Returns their size.
  std::size_t take_payloads(const Segment& segment, JobId first, JobId last, std::size_t max_bytes,
                            google::protobuf::RepeatedPtrField<std::string>& out);

 private:
  struct Loaded {
    JobId last = 0;
    std::size_t bytes = 0;
    stored::Payloads record;
  };

  SegmentPtr remember(Segment segment);
  stored::Payloads& load_payloads(const Segment& segment);

  Ledger& ledger_;
  std::map<JobId, SegmentPtr> segments_;
  std::list<Loaded> payloads_;  // The last used first.
};

}  // namespace drainq::producer
