#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "producer/core/fleet/sessions.h"

namespace drainq::producer {

// Jobs, batches and queues as clients see them. It changes nothing.
class Views {
 public:
  Views(Books& books, Sessions& sessions, const Metrics& metrics)
      : books_(books), sessions_(sessions), metrics_(metrics) {}

  // The segment of a job that a client named. Throws Refused.
  SegmentPtr require_job(JobId job);

  // Fills what a Selected and a StatusReport say of `job`, which is in `piece`.
  void list_job(const Segment& segment, Piece& piece, JobId job, wire::Job& out);

  wire::Job show(const wire::Show& request);
  wire::Batch batch(BatchNumber number);
  wire::Queue queue(const std::string& name, bool with_metrics = false);
  wire::StatusReport status(const wire::Status& request);

  // Fills the id, the index, the state and the outcome, which it takes from `piece`.
  static void final_job(const Segment& segment, Piece& piece, JobId job, wire::Job& out);
  void set_payload(const Segment& segment, std::size_t max_bytes, wire::Job& out);

 private:
  void describe_job(const Segment& segment, Piece& piece, JobId job, wire::Job& out);
  wire::Blocker blocker(const std::string& queue_name);
  wire::Blocker blocker(const Segment& segment, JobId job, std::int64_t due);
  void add_consumers(const std::string& only_queue, wire::StatusReport& report);
  std::vector<BatchNumber> batches_under_way(std::size_t count);
  void add_recent_batches(std::uint32_t count, wire::StatusReport& report);
  void add_recent_failures(std::uint32_t count, wire::StatusReport& report);

  Books& books_;
  Sessions& sessions_;
  const Metrics& metrics_;
};

}  // namespace drainq::producer
