#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/net/address.h"
#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"
#include "tests/fuzz/targets.h"

// Messages to a producer, drawn from so few names and ids that they keep meeting. From a script
// that is over, each is the plainest of its kind.
namespace drainq::fuzz {

// What the producer has said, and no script could guess.
struct Heard {
  struct LeasedJob {
    std::uint64_t id = 0;
    std::uint64_t lease = 0;
  };

  void note(Channel channel, const std::string& bytes);

  std::vector<LeasedJob> pushed;
  std::vector<std::uint64_t> jobs;  // The first of each batch.
  std::uint64_t snapshot = 0;
  std::uint64_t cause = 0;
};

std::string good_request(wire::Request::BodyCase kind, Script& script, const Heard& heard);
std::string good_from_consumer(wire::FromConsumer::BodyCase kind, Script& script,
                               const Heard& heard);
std::string good_reports(Script& script, const Heard& heard);

}  // namespace drainq::fuzz
