#include <chrono>
#include <cstdint>
#include <string>

#include "tests/support/store_rows.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;

const CoreOptions keep_an_hour{.keep = minutes{60}};

}  // namespace

TEST_CASE("a batch is kept for --keep after its last job, and then frees its name and its key",
          "[retention]") {
  LoneProducer producer{keep_an_hour};
  producer.boot();
  REQUIRE(producer.submit("name", "first", "key").submitted().id() == 1);
  producer.pass(minutes{100});
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  producer.pass(minutes{59});

  SECTION("left alone") {}
  SECTION("across a restart") {
    producer.lose_power(1);
    producer.boot();
  }
  SECTION("retry starts the time again") {
    wire::Request retry;
    retry.mutable_select()->set_action(wire::Select::RETRY);
    REQUIRE(producer.ask(retry).selected().matched() == 1);
    producer.report_held_jobs();
    producer.pass(minutes{59});
  }
  SECTION("a reader holds it") {
    wire::Request read;
    read.mutable_results()->set_batch("name");
    for (int turn = 0; turn < 100; ++turn) {
      REQUIRE(producer.ask(read).results().jobs_size() == 1);
      producer.pass(seconds{2});
    }
  }

  CHECK(producer.show(1).payload() == "first");
  CHECK(producer.submit("name", "second").refusal().reason() == wire::Refusal::CONFLICT);
  CHECK(producer.submit("other", "second", "key").submitted().duplicates() == 1);
  producer.pass(minutes{2});
  CHECK(producer.show(1).id() == 0);
  CHECK(producer.submit("name", "second", "key").submitted().id() == 2);
}

TEST_CASE("a purge that a power cut interrupts is finished by the next producer", "[retention]") {
  LoneProducer producer{{.keep = minutes{60}, .sizes = {.row_jobs = 10, .step_work = 10'000}}};
  producer.remote = GENERATE(false, true);
  producer.boot();
  constexpr int jobs = 600;
  producer.ask(LoneProducer::batch("name", "q", jobs, [](int index, wire::JobOptions& options) {
    options.set_idempotency_key(std::to_string(index));
    options.set_group(std::to_string(index % 7));
    options.set_attempts(2);
    options.set_backoff_ms(0);
  }));
  for (int single = 0; single < 20; ++single) {
    producer.submit("single-" + std::to_string(single), "x", "key-" + std::to_string(single));
  }
  for (int round = 0; round < 6; ++round) {
    producer.report_held_jobs(round < 4 ? wire::Run::FAILED : wire::Run::SUCCEEDED);
  }
  wire::Select cancel;
  cancel.set_action(wire::Select::CANCEL);
  REQUIRE(producer.select(cancel) > jobs / 2);
  producer.report_held_jobs(wire::Run::INTERRUPTED);

  const auto rows_after_a_cut = [&] {
    producer.lose_power(1);
    producer.boot();  // Which moves the journal into the tables.
    producer.lose_power(1);
    return test::all_rows(*producer.disk.opener()());
  };
  const auto stored = rows_after_a_cut().at(index_of(Table::payloads)).size();
  producer.boot();
  for (int turn = 0; producer.show(1).id() == 1; ++turn) {
    REQUIRE(turn < 100);
    producer.pass(minutes{61});
  }
  const auto left = rows_after_a_cut().at(index_of(Table::payloads)).size();
  REQUIRE((left > 0 && left < stored));

  producer.boot();
  CHECK(producer.show(jobs).id() == 0);
  for (int turn = 0; turn < 200; ++turn) producer.pass(seconds{1});
  const Changes rows = rows_after_a_cut();
  for (const TableInfo& table : tables) {
    CAPTURE(table.name);
    if (table.table != Table::meta) CHECK(rows.at(index_of(table.table)).empty());
  }
}

TEST_CASE("single jobs that share a chunk are each kept for --keep", "[retention]") {
  LoneProducer producer{keep_an_hour};
  producer.boot();
  producer.submit_together({"early", "late"});
  const auto leases = std::exchange(producer.held, {});
  REQUIRE(leases.size() == 2);
  producer.report({leases[0]}, wire::Run::SUCCEEDED);
  producer.pass(minutes{30});
  producer.report({leases[1]}, wire::Run::SUCCEEDED);
  producer.pass(minutes{31});

  CHECK(producer.show(1).id() == 0);
  CHECK(producer.show(2).outcome().output() == "did late");
  CHECK(producer.queue().counts().succeeded() == 1);
  CHECK(producer.submit("early", "again").submitted().id() == 3);
  CHECK(producer.submit("late", "again").refusal().reason() == wire::Refusal::CONFLICT);
}

TEST_CASE("an open batch keeps its old jobs for whoever resumes it or waits for it",
          "[retention]") {
  LoneProducer producer{{.keep = seconds{5}}};
  producer.boot();
  wire::Request more = LoneProducer::batch("pipe", "q", 2, [](int, wire::JobOptions&) {});
  more.mutable_submit()->set_last(false);
  producer.ask(more);
  const auto leases = std::exchange(producer.held, {});
  wire::Lease second = leases.at(0);
  second.set_first_job(2);
  second.mutable_payloads()->RemoveLast();
  producer.report({second}, wire::Run::SUCCEEDED);

  SECTION("resumed") {
    more.mutable_submit()->set_submitter(2);
    more.mutable_submit()->set_resume(true);
  }
  SECTION("waited for") {
    wire::Request read;
    read.mutable_results()->set_batch("pipe");
    read.mutable_results()->set_hold_ms(30'000);
    producer.post(read);
  }
  producer.pass(seconds{9});
  more.mutable_submit()->set_first_index(2);
  REQUIRE(producer.ask(more).submitted().consumed() == 4);
  producer.pass(seconds{2});
  CHECK(producer.show(2).state() == wire::STATE_SUCCEEDED);
}

TEST_CASE("a batch whose input never ends loses the jobs that are older than --keep",
          "[retention]") {
  LoneProducer producer{keep_an_hour};
  producer.boot();
  for (int hour = 0; hour < 6; ++hour) {
    wire::Request more = LoneProducer::batch("pipe", "q", 10, [](int, wire::JobOptions&) {});
    more.mutable_submit()->set_first_index(10 * hour);
    more.mutable_submit()->set_last(false);
    REQUIRE(producer.ask(more).submitted().consumed() == 10U * (hour + 1));
    producer.report_held_jobs();
    producer.pass(minutes{50});
  }
  CHECK(producer.show(40).id() == 0);
  CHECK(producer.show(41).index() == 40);
  CHECK(producer.queue().counts().succeeded() == 20);

  wire::Request read;
  read.mutable_results()->set_batch("pipe");
  read.mutable_results()->set_order(GENERATE(wire::Results::SUBMITTED, wire::Results::FINISHED));
  const wire::ResultsPage page = producer.ask(read).results();
  CHECK(page.jobs_size() == 20);
  CHECK(page.batch().counts().succeeded() == 60);

  producer.pass(std::chrono::days{2});
  CHECK(producer.show(60).id() == 0);
  CHECK(producer.queue().counts().succeeded() == 0);
}

}  // namespace drainq::producer
