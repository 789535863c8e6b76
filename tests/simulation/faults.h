#pragma once

#include "tests/simulation/cluster.h"

namespace drainq::simulation {

// Plans a few episodes of trouble. In each, some faults begin, and all of them end with it.
class Faults {
 public:
  explicit Faults(Cluster& cluster);

  [[nodiscard]] Time healed_at() const { return healed_at_; }

 private:
  void plan_bad_disk();
  void strike(Time until);
  void disturb_socket(Consumer& victim, Time until);
  void disturb_producer(Time until);
  void step_wall_clock();
  void kill_consumer();
  Consumer& any_consumer();

  Cluster& cluster_;
  World& world_;
  Time healed_at_{};
};

}  // namespace drainq::simulation
