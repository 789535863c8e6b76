#include <chrono>
#include <cstdint>

#include "common/limits.h"
#include "tests/support/catch.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {

TEST_CASE("a producer rests while a drain waits for its consumers to come back", "[operating]") {
  LoneProducer producer;
  producer.boot();
  wire::Request drain;
  drain.mutable_drain()->set_action(wire::Drain::DRAIN);
  drain.mutable_drain()->set_consumer("absent");
  wire::Request status;
  status.mutable_status();
  const std::uint64_t first = producer.post(drain);
  const std::uint64_t behind = producer.post(status);
  producer.settle();
  CHECK_FALSE(producer.replies.contains(first));

  for (int step = 0; step < 20; ++step) producer.pass(limits::reconnect_window / 10);
  CHECK(producer.replies.contains(first));
  CHECK(producer.replies.contains(behind));
}

}  // namespace drainq::producer
