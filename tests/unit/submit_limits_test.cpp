#include "common/limits.h"
#include "tests/support/files.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {

TEST_CASE("the producer refuses a job with too many prerequisites in one turn", "[dependencies]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("first", "a");
  const auto id = producer.post(LoneProducer::batch("b", "q", 1, [](int, auto& options) {
    options.mutable_after_jobs()->Resize(limits::prerequisites + 1, 1);
  }));
  CHECK(test::contains(producer.replies.at(id).refusal().message(), "wait for the batch"));
}

}  // namespace drainq::producer
