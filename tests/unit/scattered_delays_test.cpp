#include <chrono>

#include "tests/unit/lone_producer.h"

namespace drainq::producer {

TEST_CASE("times in a scattered order take about as many turns as they do in order", "[backlog]") {
  constexpr int jobs = 4000;
  const bool expiries = GENERATE(false, true);
  const auto turns_with = [&](int stride) {
    // A turn can read only a few of the hundred chunks, and keeps none.
    LoneProducer producer{
        {.sizes = {.row_jobs = 40, .step_work = 256 * limits::kib, .cached_chunk_bytes = 0}}};
    producer.boot();
    producer.ask(LoneProducer::batch("b", "idle", jobs, [&](int index, wire::JobOptions& options) {
      const int ms = 1 + (index * stride % jobs);
      expiries ? options.set_expires_ms(ms) : options.set_delay_ms(ms);
    }));
    REQUIRE(producer.queue("idle").counts().waiting() == jobs);
    producer.pass(std::chrono::milliseconds{jobs});
    for (int turns = 1;; ++turns) {
      REQUIRE(turns < jobs);
      const wire::Queue queue = producer.queue("idle");
      if ((expiries ? queue.counts().waiting() : queue.delayed()) == 0) return turns;
    }
  };
  CHECK(turns_with(1237) <= 3 * turns_with(1) / 2);
}

}  // namespace drainq::producer
