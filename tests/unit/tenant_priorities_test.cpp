#include <algorithm>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

constexpr int ranked_jobs = 600;

template <class Change>
void configure_ranked(LoneProducer& producer, const Change& change) {
  wire::Request request;
  request.mutable_configure()->set_queue("q");
  request.mutable_configure()->set_tenant("ranked");
  change(*request.mutable_configure());
  REQUIRE(producer.ask(request).has_queue());
}

// Gives the tenant "ranked" jobs that each have a priority of their own. Returns their ids, the
// most urgent first.
std::vector<std::uint64_t> submit_ranked(LoneProducer& producer) {
  std::vector<std::uint64_t> ids(ranked_jobs);
  std::iota(ids.begin(), ids.end(), 1);
  std::ranges::shuffle(ids, std::mt19937{1});  // NOLINT(cert-msc*): any order will do.
  producer.ask(LoneProducer::batch("a", "q", ranked_jobs, [&](int index, wire::JobOptions& job) {
    job.set_tenant("ranked");
    job.set_priority(static_cast<int>(ids.end() - std::ranges::find(ids, index + 1)));
  }));
  producer.settle();
  return ids;
}

}  // namespace

TEST_CASE("a tenant at a limit holds up no other, at however many priorities", "[tenants]") {
  LoneProducer producer{{.sizes = {.cached_table_bytes = 0, .cached_records = 0}}};
  producer.remote = true;
  producer.boot();
  const bool by_rate = GENERATE(false, true);
  configure_ranked(
      producer, [&](auto& change) { by_rate ? change.set_rate(10) : change.set_concurrency(1); });
  const auto order = submit_ranked(producer);

  for (int round = 0; round < 20; ++round) {
    REQUIRE(producer.held.at(0).first_job() == order[round]);
    producer.round_trips = 0;
    producer.report_held_jobs();
    producer.pass(std::chrono::milliseconds{100});
    producer.ask(LoneProducer::batch("b" + std::to_string(round), "q", 1,
                                     [](int, wire::JobOptions& job) { job.set_tenant("other"); }));
    producer.pass({});
    REQUIRE(producer.held.size() == 2);
    CHECK(producer.held[1].tenant() == "other");
    CHECK(producer.round_trips < 60);
  }
}

TEST_CASE("a tenant's jobs keep their order through a pause, cancels and a restart", "[tenants]") {
  LoneProducer producer;
  producer.remote = GENERATE(false, true);
  producer.boot();
  configure_ranked(producer, [](auto& change) { change.set_paused(true); });
  auto order = submit_ranked(producer);

  for (int rank = ranked_jobs - 1; rank >= 0; --rank) {
    if (rank >= 40 && rank % 7 != 0) continue;
    wire::Select cancel;
    cancel.set_action(wire::Select::CANCEL);
    cancel.set_job(order[rank]);
    REQUIRE(producer.select(cancel) == 1);
    order.erase(order.begin() + rank);
  }
  producer.boot();

  configure_ranked(producer, [](auto& change) { change.set_paused(false); });
  producer.settle();
  CHECK(producer.pushed == order);
}

TEST_CASE("a tenant that is resumed wants slots for all its priorities", "[tenants]") {
  LoneProducer producer;
  producer.boot();
  configure_ranked(producer, [](auto& change) { change.set_paused(true); });
  submit_ranked(producer);
  REQUIRE(producer.queue().slots_wanted() == 0);

  wire::Request one_at_a_time;
  one_at_a_time.mutable_configure()->set_queue("q");
  one_at_a_time.mutable_configure()->set_concurrency(1);
  producer.ask(one_at_a_time);
  configure_ranked(producer, [](auto& change) { change.set_paused(false); });
  for (int step = 0; step < 5; ++step) producer.pass(std::chrono::milliseconds{1});
  REQUIRE(producer.pushed.size() == 1);
  one_at_a_time.mutable_configure()->set_concurrency(0);
  CHECK(producer.ask(one_at_a_time).queue().slots_wanted() == ranked_jobs);
}

}  // namespace drainq::producer
