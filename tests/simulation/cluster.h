#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "tests/simulation/client.h"
#include "tests/simulation/consumer.h"
#include "tests/simulation/network.h"
#include "tests/simulation/plan.h"
#include "tests/simulation/producer.h"

namespace drainq::simulation {

// Everything that runs in one schedule. A consumer that ends is replaced.
class Cluster {
 public:
  Cluster(World& in, const Plan& to, Observer& watched_by);

  // Ends them all, and none is replaced.
  void dismiss_consumers();

  World& world;
  const Plan& plan;
  Observer& model;
  Network network;
  Producer producer;
  Client client;
  std::vector<std::unique_ptr<Consumer>> consumers;  // Those that have ended too.

 private:
  void add_consumer(bool for_all_queues);

  bool dismissed_ = false;
};

}  // namespace drainq::simulation
