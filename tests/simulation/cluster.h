#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "tests/simulation/client.h"
#include "tests/simulation/consumer.h"
#include "tests/simulation/model.h"
#include "tests/simulation/network.h"
#include "tests/simulation/plan.h"
#include "tests/simulation/producer.h"

namespace drainq::simulation {

// Everything that runs in one schedule. A consumer that ends is replaced.
class Cluster {
 public:
  explicit Cluster(World& in);

  World& world;
  const Plan plan;
  Model model;
  Network network;
  Producer producer;
  Client client;
  std::vector<std::unique_ptr<Consumer>> consumers;  // Those that have ended too.

 private:
  void add_consumer(bool for_all_queues);
};

}  // namespace drainq::simulation
