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
  LoneProducer producer{keep_an_hour};
  producer.boot();
  // Each option of its own gives a job rows of its own.
  constexpr int jobs = 1000;
  wire::Request request;
  wire::Submit& submit = *request.mutable_submit();
  submit.set_queue("unserved");
  submit.set_batch("name");
  submit.set_submitter(1);
  submit.set_last(true);
  for (int job = 0; job < jobs; ++job) {
    wire::Submit::Part& part = *submit.add_parts();
    part.add_payloads("payload");
    part.mutable_options()->set_idempotency_key(std::to_string(job));
  }
  REQUIRE(producer.ask(request).submitted().consumed() == jobs);
  wire::Select& cancel = *request.mutable_select();
  cancel.set_action(wire::Select::CANCEL);
  for (wire::Selected step; !step.complete(); cancel.set_cursor(step.cursor())) {
    const wire::Reply reply = producer.ask(request);
    REQUIRE(reply.has_selected());
    step = reply.selected();
  }

  const auto rows_after_a_cut = [&] {
    producer.lose_power(1);
    producer.boot();  // Which moves the journal into the tables.
    producer.lose_power(1);
    return test::all_rows(*producer.disk.opener()());
  };
  producer.pass(minutes{61});
  const auto left = rows_after_a_cut().at(index_of(Table::payloads)).size();
  REQUIRE((left > 0 && left < jobs));

  producer.boot();
  CHECK(producer.show(jobs).id() == 0);
  for (int turn = 0; turn < 20; ++turn) producer.pass(seconds{1});
  const Changes rows = rows_after_a_cut();
  for (const TableInfo& table : tables) {
    CAPTURE(table.name);
    if (table.table != Table::meta && table.table != Table::queues) {
      CHECK(rows.at(index_of(table.table)).empty());
    }
  }
}

}  // namespace drainq::producer
