#include <chrono>
#include <string>

#include "producer/core/jobs/cause.h"
#include "producer/core/ledger/ledger.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

// As rules that knew no statuses left them. The producer must be down.
void give_all_failures_one_cause(LoneProducer& producer) {
  const auto store = producer.disk.opener()();
  Ledger ledger{*store, Sizes{}};
  for (const Row& row : ledger.scan({.table = Table::causes, .max_rows = 100})) {
    auto record = Ledger::read<stored::Causes>(row);
    record.clear_rules();
    for (stored::Causes::Group& group : *record.mutable_groups()) group.set_cause(cause_of("HTTP"));
    ledger.put(Table::causes, row.key, record);
  }
  ledger.commit();
}

TEST_CASE("failures that were grouped by other rules are regrouped, through retries and restarts",
          "[failures]") {
  LoneProducer producer{{.sizes = {.row_jobs = 100, .step_work = 20'000}}};
  producer.remote = GENERATE(false, true);
  producer.boot();
  constexpr int jobs = 2100;
  wire::Request request = LoneProducer::batch("b", "q", jobs, [](int, wire::JobOptions&) {});
  for (int i = 0; i < jobs; ++i) {
    request.mutable_submit()->mutable_parts(i)->set_payloads(0, i % 3 ? "HTTP 404" : "HTTP 500");
  }
  producer.ask(request);
  while (producer.queue().counts().failed() < jobs) {
    producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  }
  request.mutable_failures();
  const wire::FailureReport before = producer.ask(request).failures();
  REQUIRE(before.groups_size() == 2);
  CHECK_FALSE(before.indexing());

  producer.pass(std::chrono::minutes{1});
  producer.lose_power(1);
  give_all_failures_one_cause(producer);
  producer.boot();
  CHECK(producer.ask(request).failures().indexing());

  // One in the first row to be regrouped and one in the last run again, and fail as before.
  for (const JobId id : {JobId{jobs - 2}, JobId{4}}) {
    wire::Select retry;
    retry.set_action(wire::Select::RETRY);
    retry.set_job(id);
    REQUIRE(producer.select(retry) == 1);
  }
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  REQUIRE(producer.ask(request).failures().indexing());
  producer.lose_power(2);
  producer.boot();
  producer.settle();

  const wire::FailureReport after = producer.ask(request).failures();
  CHECK_FALSE(after.indexing());
  REQUIRE(after.groups_size() == 2);
  CHECK(after.groups(0).SerializeAsString() == before.groups(0).SerializeAsString());
  CHECK(after.groups(1).cause() == cause_of("HTTP 500"));
  CHECK(after.groups(1).count() == jobs / 3);
}

}  // namespace
}  // namespace drainq::producer
