// A confirmed debounced payload runs, once and under an id of its own.
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

// Under a name that a client makes up. Returns the job's id.
std::uint64_t submit_version(LoneProducer& producer, int version, const std::string& options = {}) {
  return producer
      .ask(fmt::format("submit {{queue: 'q' batch: 'b-{0:016x}' submitter: {0} last: true "
                       "parts {{payloads: 'v{0}' options {{debounce: 'k' {1}}}}}}}",
                       version, options))
      .submitted()
      .id();
}

std::vector<std::string> held_payloads(const LoneProducer& producer) {
  std::vector<std::string> all;
  for (const wire::Lease& lease : producer.held) {
    all.insert(all.end(), lease.payloads().begin(), lease.payloads().end());
  }
  return all;
}

const std::vector<std::string> second_version{"v2"};
const CoreOptions small_steps{.consumer_timeout = std::chrono::hours{24},
                              .sizes = {.row_jobs = 5, .step_jobs = 10}};

}  // namespace

TEST_CASE("a debounced payload does not go down with a job that is about to be cancelled",
          "[debounce]") {
  LoneProducer producer{small_steps};
  producer.boot();
  wire::Request old =
      LoneProducer::batch("old", "q", 100, [](int index, wire::JobOptions& options) {
        options.set_delay_ms(1000);
        if (index == 99) options.set_debounce("k");
      });
  std::string threat = "select {action: CANCEL batch: 'old'}";
  SECTION("by a deletion") { threat = "deletion {batch: 'old'}"; }
  SECTION("by a cancel in steps") {}
  SECTION("by a stop that may come") { old.mutable_submit()->set_max_failures(1); }
  producer.ask(old);
  if (old.submit().max_failures() == 0) producer.ask(threat);
  REQUIRE(producer.show(100).state() == wire::STATE_WAITING);

  CHECK(submit_version(producer, 2) == 101);
  producer.select(LoneProducer::parse("select {action: CANCEL batch: 'old'}").select());
  producer.settle();
  CHECK(held_payloads(producer) == second_version);
}

TEST_CASE("a debounced payload is not taken by a cancel under way whose filter it matches",
          "[debounce]") {
  LoneProducer producer{small_steps};
  producer.boot();
  producer.ask("configure {queue: 'q' paused: true}");
  producer.ask(LoneProducer::batch("many", "q", 100, [](int index, wire::JobOptions& options) {
    if (index == 99) options.set_debounce("k");
  }));
  wire::Select cancel =
      LoneProducer::parse("select {action: CANCEL queue: 'q' match {payload: '2'}}").select();
  wire::Request first_step;
  *first_step.mutable_select() = cancel;
  const wire::Selected stepped = producer.ask(first_step).selected();
  REQUIRE(!stepped.complete());
  SECTION("alone") {}
  SECTION("after a retry of another of its jobs, and a restart") {
    producer.ask("select {action: CANCEL job: 93}");
    REQUIRE(producer.ask("select {action: RETRY job: 93 states: STATE_CANCELLED}")
                .selected()
                .matched() == 1);
    producer.lose_power(1);
    producer.boot();
  }
  const std::uint64_t id = submit_version(producer, 2);
  cancel.set_cursor(stepped.cursor());
  cancel.set_last_job(stepped.last_job());
  producer.select(cancel);
  CHECK(producer.show(id).state() == wire::STATE_WAITING);
}

TEST_CASE("a debounced payload has its own expiry, not that of the job that takes it",
          "[debounce]") {
  LoneProducer producer{small_steps};
  producer.remote = GENERATE(false, true);
  producer.boot();
  producer.ask("configure {queue: 'q' paused: true}");
  submit_version(producer, 1, GENERATE("expires_ms: 1000", ""));
  producer.pass(std::chrono::milliseconds{500});
  const std::string expiry = GENERATE("", "expires_ms: 2000", "expires_at: 1800000002500");
  REQUIRE(submit_version(producer, 2, expiry) == 1);
  producer.lose_power(1);
  producer.boot();
  producer.pass(std::chrono::milliseconds{1999});
  CHECK(producer.show(1).state() == wire::STATE_WAITING);
  producer.pass(std::chrono::milliseconds{1});
  CHECK(producer.show(1).state() == (expiry.empty() ? wire::STATE_WAITING : wire::STATE_CANCELLED));
}

TEST_CASE("a debounced payload gets a new id if a handler has seen the old, and keeps the backoff",
          "[debounce]") {
  LoneProducer producer{small_steps};
  producer.boot();
  submit_version(producer, 1, "backoff_ms: 60000");
  producer.report_held_jobs(wire::Run::FAILED);
  CHECK(submit_version(producer, 3) == 2);
  CHECK(submit_version(producer, 2) == 2);
  CHECK(producer.show(1).outcome().error() ==
        "cancelled: job 2 has a later payload for its debounce key");
  producer.pass(std::chrono::seconds{59});
  CHECK(producer.held.empty());
  producer.pass(std::chrono::seconds{20});
  CHECK(held_payloads(producer) == second_version);
}

TEST_CASE("a debounced payload waits behind a job that has run and that others wait for",
          "[debounce]") {
  LoneProducer producer{small_steps};
  producer.boot();
  submit_version(producer, 1, "backoff_ms: 1000");
  producer.report_held_jobs(wire::Run::FAILED);
  const std::vector requests{LoneProducer::parse("submit {queue: 'idle' batch: 'next' last: true "
                                                 "parts {payloads: '' options {after_jobs: 1}}}"),
                             LoneProducer::parse("submit {queue: 'q' batch: 'new' last: true parts "
                                                 "{payloads: 'v2' options {debounce: 'k'}}}")};
  if (GENERATE(false, true)) {
    producer.post_together(requests);
  } else {
    for (const wire::Request& request : requests) producer.ask(request);
  }
  producer.pass(std::chrono::seconds{2});
  producer.end_job(1);
  CHECK(producer.show(2).blocked_by() == wire::BLOCKER_NO_CONSUMER);
  CHECK(held_payloads(producer) == second_version);
}

TEST_CASE("retry leaves an outdated payload alone, and says so", "[debounce]") {
  LoneProducer producer{small_steps};
  producer.boot();
  submit_version(producer, 1);
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  submit_version(producer, 2);
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);

  CHECK(producer.ask("select {action: RETRY job: 1}").refusal().reason() ==
        wire::Refusal::CONFLICT);
  const wire::Selected retried = producer.ask("select {action: RETRY queue: 'q'}").selected();
  CHECK(retried.matched() == 1);
  CHECK(retried.outdated() == 1);
  REQUIRE(held_payloads(producer) == second_version);

  producer.report_held_jobs();
  producer.ask("deletion {batch: 'b-0000000000000002'}");
  REQUIRE(producer.show(2).id() == 0);
  CHECK(producer.ask("select {action: RETRY queue: 'q'}").selected().outdated() == 1);
}

}  // namespace drainq::producer
