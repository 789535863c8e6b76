// What a retry does to the jobs around the one that it brings back.
#include <string>

#include "tests/unit/lone_producer.h"

namespace drainq::producer {

TEST_CASE("a retry that would close a cycle is refused", "[dependencies]") {
  LoneProducer producer;
  producer.remote = GENERATE(false, true);
  producer.boot();
  producer.ask("submit {queue: 'idle' batch: 'open' parts {payloads: ''}}");
  producer.ask(R"(submit {queue: 'idle' batch: 'sum' last: true
      parts {payloads: '' options {after_batches: 'open' group: 'g'}}})");
  producer.ask("select {action: CANCEL job: 2}");
  const std::string link = GENERATE("after_jobs: 2", "after_jobs: 2 after_jobs: 1 when: ENDED",
                                    "after_jobs: 1 group: 'g'");
  REQUIRE(
      producer
          .ask("submit {queue: 'idle' batch: 'open' first_index: 1 parts {payloads: '' options {" +
               link + "}}}")
          .has_submitted());

  const wire::Reply refused = producer.ask("select {action: RETRY job: 2 states: STATE_CANCELLED}");
  CHECK(refused.refusal().message().find("would close a cycle") != std::string::npos);
  const auto all = producer.ask("select {action: RETRY batch: 'sum' states: STATE_CANCELLED}");
  CHECK(all.selected().in_cycle() == 1);
  CHECK(producer.show(2).state() == wire::STATE_CANCELLED);

  producer.ask("select {action: RETRY job: 3 states: STATE_CANCELLED}");
  producer.ask("deletion {batch: 'open'}");
  producer.settle();
  CHECK(producer.ask("select {action: RETRY job: 2 states: STATE_CANCELLED}").has_selected());
}

TEST_CASE("a job is handed back if a prerequisite changes between two pages of its results",
          "[dependencies]") {
  LoneProducer producer{{.sizes = {.row_bytes = 100}}};
  producer.boot();
  producer.submit("input", "");
  const std::string long_output(20'000, 'x');
  producer.end_job(1, wire::Run::SUCCEEDED, long_output);
  producer.ask(std::string{"submit {queue: 'q' batch: 'sum' last: true parts {payloads: '' "
                           "options {with_results: true "} +
               GENERATE("after_jobs: 1", "after_batches: 'input'") + "}}}");
  wire::FetchResults first;
  first.set_job(2);
  first.set_lease(producer.held.at(0).token());
  const wire::FetchResults second = producer.fetch_results(first).next();
  REQUIRE(second.offset() > 0);
  CHECK_FALSE(producer.fetch_results(second).lines().empty());

  producer.ask("select {action: RETRY job: 1 states: STATE_SUCCEEDED}");
  producer.end_job(1, wire::Run::SUCCEEDED, long_output);
  CHECK(producer.fetch_results(second).give_up().end() == wire::Run::HANDED_BACK);
}

TEST_CASE("a list reads no large output, and a retry replaces it", "[lifecycle]") {
  LoneProducer producer;
  producer.boot();
  producer.ask(LoneProducer::batch("b", "q", 20, [](int, wire::JobOptions&) {}));
  const std::string large(limits::mib, 'x');
  producer.report(std::exchange(producer.held, {}), wire::Run::SUCCEEDED, large);
  CHECK(producer.ask("select {}").selected().jobs_size() == 20);
  CHECK(producer.show(7).outcome().output() == "did 6" + large);

  producer.ask("select {action: RETRY job: 7 states: STATE_SUCCEEDED}");
  producer.report_held_jobs();
  CHECK(producer.show(7).outcome().output() == "did 6");
  CHECK(producer.stored_rows().at(index_of(Table::outputs)).size() == 19);
}

}  // namespace drainq::producer
