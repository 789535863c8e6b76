#include <cstdint>
#include <map>
#include <random>
#include <string>

#include "tests/unit/lone_producer.h"

namespace drainq::producer {

TEST_CASE("no accepted job and no acknowledged result is lost with the power", "[store]") {
  using Fault = test::FakeDisk::Fault;
  const int seed = GENERATE(1, 2, 3);
  // With large jobs the log fills between two cuts, is copied into the file, and starts again.
  const bool large = seed == 3;
  std::mt19937_64 random(seed);
  LoneProducer producer;
  std::map<std::uint64_t, std::string> accepted;
  for (int cut = 0, batch = 0; cut < (large ? 8 : 40); ++cut) {
    // Some cuts come during recovery, and some after a failed sync.
    const Fault fault = random() % 4 == 0 ? Fault::failed_sync : Fault::dead;
    producer.disk.fail(fault, random() % (large ? 5000 : 250));
    producer.boot();
    for (int job = 0; job < 100; ++job) {
      const std::size_t size = random() % (large ? 200'000 : 20'000);
      const std::string payload(size, static_cast<char>(random()));
      const wire::Reply reply = producer.submit(std::to_string(++batch), payload);
      if (!reply.has_submitted()) break;
      REQUIRE(accepted.emplace(reply.submitted().id(), payload).second);
      producer.report_held_jobs();
    }
    producer.lose_power(random());
  }

  producer.boot();
  REQUIRE(producer.acknowledged.size() > 20);
  for (const auto& [id, payload] : accepted) {
    CAPTURE(seed, id);
    const wire::Job job = producer.show(id);
    REQUIRE(job.id() == id);
    REQUIRE((job.payload() == payload));
    if (producer.acknowledged.contains(id)) REQUIRE((job.outcome().output() == "did " + payload));
  }
}

}  // namespace drainq::producer
