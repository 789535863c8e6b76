#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "tests/simulation/cluster.h"

namespace drainq::simulation {

// Lets a cluster run, and acts on it once the users are done.
class Driver {
 public:
  explicit Driver(Cluster& cluster) : cluster_(cluster), world_(cluster.world) {}

  void run_until(const std::function<bool()>& met);
  void wait(Time delay);
  std::vector<wire::Reply> ask(const std::vector<wire::Request>& requests);

  // Lifts whatever holds jobs back on purpose, and waits for every one to be final.
  void finish_jobs();

  // With every job final and a short `keep`, the store must come to equal a new one.
  void empty_store();

  // Called at each step. It throws if the schedule is stuck.
  std::function<void()> watchdog;

 private:
  [[nodiscard]] std::vector<wire::Request> releases_of_holds() const;

  Cluster& cluster_;
  World& world_;
  std::size_t steps_ = 0;
};

}  // namespace drainq::simulation
