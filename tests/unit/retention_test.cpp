#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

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
  CHECK(producer.submit("b-0000000000000003", "second", "key").submitted().duplicates() == 1);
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

  const auto stored = producer.stored_rows().at(index_of(Table::payloads)).size();
  for (int turn = 0; producer.show(1).id() == 1; ++turn) {
    REQUIRE(turn < 100);
    producer.pass(minutes{61});
  }
  const auto left = producer.stored_rows().at(index_of(Table::payloads)).size();
  REQUIRE((left > 0 && left < stored));

  CHECK(producer.show(jobs).id() == 0);
  for (int turn = 0; turn < 200; ++turn) producer.pass(seconds{1});
  const Changes rows = producer.stored_rows();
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

TEST_CASE("a batch that the producer has named is found by that name until it is purged",
          "[retention]") {
  LoneProducer producer{keep_an_hour};
  producer.remote = GENERATE(false, true);
  producer.boot();
  const wire::Reply stored = producer.ask(R"(submit {queue: 'q' batch: 'h-0000000000000063'
      submitter: 99 last: true sent_once: true parts {payloads: 'x'}})");
  const std::string name = "h-0000000000000063.job1";
  REQUIRE(stored.submitted().batch() == name);
  const auto results_of = [&](const std::string& batch) {
    return producer.ask("results {batch: '" + batch + "'}").results().jobs_size();
  };
  producer.report_held_jobs();
  if (GENERATE(false, true)) {
    producer.ask("submit {queue: 'q' batch: 'next' last: true parts {payloads: '' options {" +
                 ("after_batches: '" + name + "'}}}"));
    producer.report_held_jobs();
  }
  producer.lose_power(1);
  producer.boot();
  CHECK(results_of(name) == 1);
  CHECK(results_of("other.job1") == 0);
  CHECK(producer.submit(name, "again").refusal().reason() == wire::Refusal::CONFLICT);

  for (int turn = 0; turn < 30; ++turn) producer.pass(minutes{5});
  CHECK(results_of(name) == 0);
  CHECK(producer.stored_rows().at(index_of(Table::names)).empty());
  CHECK(producer.submit(name, "again").submitted().batch() == name);
  producer.report_held_jobs();
  CHECK(results_of(name) == 1);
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

TEST_CASE("an endless batch is purged behind its reader, and around a job that is awaited",
          "[retention]") {
  LoneProducer producer{{.consumer_timeout = minutes{60}, .keep = seconds{1}}};
  producer.remote = GENERATE(false, true);
  producer.boot();
  wire::Request read = LoneProducer::parse("results {batch: 'pipe'}");
  read.mutable_results()->set_order(GENERATE(wire::Results::SUBMITTED, wire::Results::FINISHED));
  std::uint64_t printed = 0;
  for (int round = 0; round < 40; ++round) {
    wire::Request more = LoneProducer::batch("pipe", "q", 10, [](int, wire::JobOptions&) {});
    more.mutable_submit()->set_first_index(10 * round);
    more.mutable_submit()->set_last(false);
    producer.ask(more);
    if (round == 0) {
      // Job 1 is awaited for good, job 2 by many that end, and the batch without its results.
      producer.ask(R"(submit {queue: 'idle' batch: 'waits' last: true
          parts {payloads: '' options {after_jobs: 1 after_batches: 'pipe'}}})");
      producer.ask(LoneProducer::batch("many", "q", 20, [](int index, wire::JobOptions& options) {
        options.add_after_jobs(2);
        options.set_priority(index);
      }));
    }
    producer.report_held_jobs();
    const wire::ResultsPage page = producer.ask(read).results();
    read.mutable_results()->set_cursor(page.cursor());
    printed += page.jobs_size();
    producer.pass(seconds{1});
  }
  CHECK(printed == 400);
  CHECK(producer.queue().counts().succeeded() <= 61);
  CHECK(producer.show(1).state() == wire::STATE_SUCCEEDED);
  CHECK(producer.show(2).id() == 0);
  // Only the job that still waits has edges: two to its prerequisites, a hold and a wait.
  CHECK(producer.stored_rows().at(index_of(Table::edges)).size() == 4);
}

TEST_CASE("timers, edges and outputs are purged with their jobs", "[retention]") {
  LoneProducer producer{{.consumer_timeout = minutes{60}, .keep = seconds{1}}};
  producer.remote = GENERATE(false, true);
  producer.boot();
  producer.submit("held", "x");
  producer.report_held_jobs();
  producer.ask(R"(submit {queue: 'idle' batch: 'holder' last: true
      parts {payloads: '' options {after_jobs: 1}}})");
  const auto rows = [&] {
    for (int turn = 0; turn < 15; ++turn) producer.pass(seconds{1});
    const Changes all = producer.stored_rows();
    return std::vector{all.at(index_of(Table::edges)).size(),
                       all.at(index_of(Table::timers)).size(),
                       all.at(index_of(Table::outputs)).size()};
  };
  const auto before = rows();
  for (int i = 0; i < 5; ++i) {
    producer.ask(
        "submit {queue: 'q' batch: 'b" + std::to_string(i) +
        "' last: true parts {payloads: '' options {after_jobs: 1 expires_ms: 999999999}}}");
    REQUIRE(producer.held.size() == 1);
    producer.report(std::exchange(producer.held, {}), wire::Run::SUCCEEDED,
                    std::string(50'000, 'x'));
  }
  CHECK(rows() == before);
}

TEST_CASE("a turn with a submit purges only a little, however much is due", "[retention]") {
  LoneProducer producer{keep_an_hour};
  producer.boot();
  constexpr int jobs = 12'000;
  producer.ask(LoneProducer::batch("old", "idle", jobs, [](int, wire::JobOptions&) {}));
  producer.select(LoneProducer::parse("select {action: CANCEL}").select());
  producer.pass(minutes{60} - seconds{1});
  for (int turn = 0; turn < 140; ++turn) {
    producer.submit("new-" + std::to_string(turn), "x");
    producer.pass(std::chrono::milliseconds{turn < 120 ? 10 : 0});
  }
  REQUIRE(producer.show(1).id() == 0);
  const Changes rows = producer.stored_rows();
  const auto& payloads = rows.at(index_of(Table::payloads));
  CHECK_FALSE(payloads.contains({{}, 1000}));
  CHECK(payloads.contains({{}, jobs}));
}

TEST_CASE("a schedule learns of its success, though the store fails for longer than --keep",
          "[retention]") {
  LoneProducer producer{
      {.consumer_timeout = minutes{60}, .keep = seconds{1}, .sizes = {.step_jobs = 8}}};
  producer.boot();
  constexpr int schedules = 40;
  for (int i = 0; i < schedules; ++i) {
    producer.ask("set_schedules {set {name: 's" + std::to_string(i) +
                 "' queue: 'q' cron: '* * * * *'}}");
  }
  for (int turn = 0; turn < 12; ++turn) producer.pass(seconds{5});
  const std::vector<std::uint64_t> ended = producer.pushed;
  REQUIRE((!ended.empty() && ended.size() < schedules));
  producer.report_held_jobs();
  producer.disk.fail(test::FakeDisk::Fault::failed_write);
  for (int tries = GENERATE(4, 5, 6); tries > 0; --tries) producer.pass(seconds{1});
  producer.disk.heal();
  producer.pass(seconds{1});
  producer.settle();

  std::size_t succeeded = 0;
  for (int i = 0; i < schedules; ++i) {
    const auto shown = producer.ask("schedules {action: SHOW name: 's" + std::to_string(i) + "'}");
    succeeded += shown.schedules().schedules(0).succeeded_at() != 0 ? 1 : 0;
  }
  CHECK(succeeded == ended.size());
}

}  // namespace drainq::producer
