#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "producer/core/views/job_views.h"

namespace drainq::producer {

// Batches, queues and consumers as clients see them. It reads nothing for a queue, but for
// the busiest tenants of one that limits its tenants.
class StatusViews {
 public:
  StatusViews(Ledger& ledger, const Meta& meta, Jobs& jobs, Backlog& backlog, Sessions& sessions,
              JobViews& job_views, const Metrics& metrics)
      : ledger_(ledger),
        meta_(meta),
        jobs_(jobs),
        backlog_(backlog),
        sessions_(sessions),
        job_views_(job_views),
        metrics_(metrics) {}

  void batch(BatchNumber number, wire::Batch& out);
  void queue(const std::string& name, wire::Queue& out, bool reads_tenants = true);
  void status(const wire::Status& request, Arena& arena, wire::StatusReport& report);

 private:
  void add_consumers(const std::string& only_queue, wire::StatusReport& report);
  void add_queues(const std::set<std::string_view>& names, bool with_metrics,
                  wire::StatusReport& report);
  std::vector<BatchNumber> batches_under_way(std::size_t count);
  void add_recent_batches(std::size_t count, wire::StatusReport& report);
  void add_recent_failures(std::size_t count, Arena& arena, wire::StatusReport& report);

  Ledger& ledger_;
  const Meta& meta_;
  Jobs& jobs_;
  Backlog& backlog_;
  Sessions& sessions_;
  JobViews& job_views_;
  const Metrics& metrics_;
};

}  // namespace drainq::producer
