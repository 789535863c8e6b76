// Deletions beside other requests.
#include <string>

#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/ledger.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

constexpr const char* after_x = R"(submit {queue: 'q' batch: 'next' last: true
    parts {payloads: '' options {after_batches: 'x'}}})";

void check_x_is_deleted(LoneProducer& producer) {
  producer.settle();
  CHECK(producer.ask("deletion {action: AWAIT batch: 'x'}").deletion().complete());
  CHECK(producer.ask("status {batch: 'x'}").refusal().reason() == wire::Refusal::NOT_FOUND);
  CHECK(producer.show(2).state() == wire::STATE_RUNNING);
}

}  // namespace

TEST_CASE("a batch of one job is deleted and named as a prerequisite in one turn", "[deletions]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("x", "");
  producer.report_held_jobs();
  producer.post_together(
      {LoneProducer::parse("deletion {batch: 'x'}"), LoneProducer::parse(after_x)});
  check_x_is_deleted(producer);
}

TEST_CASE("a store opens whose deletion names a batch by the number that it had", "[deletions]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("x", "");
  producer.report_held_jobs();
  producer.ask(after_x);
  producer.lose_power(1);
  {
    const auto store = producer.disk.opener()();
    Ledger ledger{*store, {}};
    stored::Deletion order;
    order.set_batch_name("x");
    order.set_batch(-1);
    ledger.put(Table::deletions, numbered(1), order);
    ledger.commit();
  }
  producer.boot();
  check_x_is_deleted(producer);
}

TEST_CASE("a batch that a deletion has begun on gives no results with holes", "[deletions]") {
  LoneProducer producer;
  producer.boot();
  producer.ask("submit {queue: 'q' batch: 'good' last: true parts {payloads: ['a', 'b']}}");
  producer.report_held_jobs();
  producer.submit("runs", "");
  producer.ask("deletion {queue: 'q'}");
  CHECK(producer.ask("results {batch: 'good'}").refusal().reason() == wire::Refusal::NOT_FOUND);
}

TEST_CASE("a queue's deletion takes a batch that was made in the same turn", "[deletions]") {
  LoneProducer producer;
  producer.boot();
  producer.post_together(
      {LoneProducer::parse("submit {queue: 'q' batch: 'x' parts {payloads: ['a', 'b']}}"),
       LoneProducer::parse("deletion {queue: 'q'}")});
  producer.settle();
  CHECK(producer.ask("deletion {action: AWAIT queue: 'q'}").deletion().complete());
  CHECK(producer.ask("status {batch: 'x'}").refusal().reason() == wire::Refusal::NOT_FOUND);
}

TEST_CASE("a queue that is being deleted takes no job, schedule or setting", "[deletions]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("runs", "");
  producer.ask("deletion {queue: 'q'}");
  if (GENERATE(false, true)) {
    producer.lose_power(1);
    producer.boot();
  }
  for (const char* request : {"submit {queue: 'q' batch: 'b' parts {payloads: ''}}",
                              "set_schedules {set {name: 's' queue: 'q' every_ms: 1000}}",
                              "configure {queue: 'q' paused: true}"}) {
    CHECK(producer.ask(request).refusal().message().find("q is being deleted") !=
          std::string::npos);
  }
}

TEST_CASE("a deletion that waits for a running job leaves the producer idle", "[deletions]") {
  LoneProducer producer{{.sizes = {.row_jobs = 5, .step_jobs = 10}}};
  producer.boot();
  producer.ask("configure {queue: 'q' concurrency: 1}");
  producer.ask(LoneProducer::batch("b", "q", 100, [](int, wire::JobOptions&) {}));
  producer.ask(GENERATE("deletion {queue: 'q'}", "deletion {batch: 'b'}"));
  producer.settle();
  CHECK(producer.queue().counts().waiting() == 0);
  producer.report_held_jobs(wire::Run::INTERRUPTED);
  producer.settle();
  CHECK(producer.pushed.size() == 1);
  CHECK(producer.stored_rows().at(index_of(Table::segments)).empty());
}

}  // namespace drainq::producer
