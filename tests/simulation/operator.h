#pragma once

#include <cstddef>
#include <vector>

#include "tests/simulation/cluster.h"

namespace drainq::simulation {

// Turns breakers on, and overrules the verdict on a release. That a queue is never left with nobody
// shows as it does for every fault: the schedule would be stuck.
class Operator {
 public:
  explicit Operator(Cluster& cluster);

  [[nodiscard]] bool done() const { return errands_ == 0; }

  // What it was told must have outlasted every restart, and each run must name its release.
  void audit(const std::vector<wire::Job>& jobs, const wire::StatusReport& status) const;

 private:
  void call_some_time(const wire::Request& request);

  Cluster& cluster_;
  std::size_t errands_ = 0;
  wire::ReleaseReport overruled_;
};

}  // namespace drainq::simulation
