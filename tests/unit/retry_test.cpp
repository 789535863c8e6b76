// What a retry does to the jobs around the one that it brings back.
#include <string>

#include "tests/unit/lone_producer.h"

namespace drainq::producer {

TEST_CASE("a job does not come back behind one of its group that waits for its batch",
          "[dependencies]") {
  LoneProducer producer;
  producer.boot();
  producer.ask("submit {queue: 'idle' batch: 'open' parts {payloads: ''}}");
  producer.ask(R"(submit {queue: 'idle' batch: 'sum' last: true
      parts {payloads: '' options {after_batches: 'open' when: ENDED group: 'g'}}})");
  producer.ask("select {action: CANCEL job: 2}");
  producer.ask("select {action: CANCEL job: 1}");
  producer.ask(R"(submit {queue: 'idle' batch: 'open' first_index: 1 last: true
      parts {payloads: '' options {after_jobs: 1 group: 'g'}}})");
  REQUIRE(producer.show(3).state() == wire::STATE_CANCELLED);
  const bool together = GENERATE(false, true);
  for (const char* scope :
       together ? std::vector{"queue: 'idle'"} : std::vector{"job: 2", "job: 1"}) {
    producer.ask(std::string{"select {action: RETRY states: STATE_CANCELLED "} + scope + "}");
  }
  CHECK(producer.show(2).state() == wire::STATE_WAITING);
  CHECK(producer.show(3).state() == wire::STATE_CANCELLED);
}

TEST_CASE("a job does not come back into a cycle through its group and its dependent",
          "[dependencies]") {
  LoneProducer producer;
  producer.boot();
  producer.ask("submit {queue: 'idle' batch: 'first' last: true parts {payloads: ''}}");
  producer.ask("submit {queue: 'idle' batch: 'open' parts {payloads: ''}}");
  producer.ask(R"(submit {queue: 'idle' batch: 'sum' last: true
      parts {payloads: '' options {after_batches: 'open' when: ENDED group: 'g'}}})");
  producer.ask(R"(submit {queue: 'idle' batch: 'next' last: true
      parts {payloads: '' options {after_jobs: 1 group: 'g'}}})");
  producer.ask("select {action: CANCEL job: 3}");
  producer.ask("select {action: CANCEL job: 1}");
  producer.ask(R"(submit {queue: 'idle' batch: 'open' first_index: 1 last: true
      parts {payloads: '' options {after_jobs: 4 when: ENDED}}})");
  producer.ask("select {action: RETRY job: 3 states: STATE_CANCELLED}");
  producer.ask("select {action: RETRY job: 1 states: STATE_CANCELLED}");
  CHECK(producer.show(3).state() == wire::STATE_WAITING);
  CHECK(producer.show(4).state() == wire::STATE_CANCELLED);
}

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

TEST_CASE(
    "a retry is refused if the later holder of its group could give way to it, and so wait for "
    "ever",
    "[dependencies]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("done", "");
  producer.report_held_jobs();
  producer.ask("submit {queue: 'idle' batch: 'open' parts {payloads: ''}}");
  producer.ask(R"(submit {queue: 'idle' batch: 'sum' last: true
      parts {payloads: '' options {after_batches: 'open' group: 'g'}}})");
  producer.ask("select {action: CANCEL job: 3}");
  producer.ask(R"(submit {queue: 'idle' batch: 'open' first_index: 1 last: true
      parts {payloads: '' options {after_jobs: 1 group: 'g'}}})");
  REQUIRE(producer.show(4).blocked_by() == wire::BLOCKER_NO_CONSUMER);
  CHECK(producer.ask("select {action: RETRY job: 3 states: STATE_CANCELLED}").refusal().reason() ==
        wire::Refusal::CONFLICT);
}

TEST_CASE("a step of a retry ends once its search for cycles has been long", "[dependencies]") {
  LoneProducer producer{{.sizes = {.step_work = 1'000'000}}};
  producer.boot();
  const auto grouped = [](const std::string& name, int jobs) {
    return LoneProducer::batch(name, "idle", jobs,
                               [](int, wire::JobOptions& options) { options.set_group("g"); });
  };
  producer.ask(grouped("early", 20));
  producer.select(LoneProducer::parse("select {action: CANCEL batch: 'early'}").select());
  producer.ask(grouped("behind", 10'000));
  producer.ask("submit {queue: 'idle' batch: 'open' parts {payloads: ''}}");
  producer.ask(R"(submit {queue: 'idle' batch: 'sum' last: true
      parts {payloads: '' options {after_batches: 'open'}}})");
  producer.ask(R"(submit {queue: 'idle' batch: 'open' first_index: 1
      parts {payloads: '' options {group: 'h'}}})");

  const auto retry =
      LoneProducer::parse("select {action: RETRY batch: 'early' states: STATE_CANCELLED}");
  const std::uint64_t first_step = producer.ask(retry).selected().matched();
  CHECK(first_step <= 2);
  CHECK(first_step + producer.select(retry.select()) == 20);
}

TEST_CASE("the most prerequisites that a job may have hold up no other submit", "[dependencies]") {
  LoneProducer producer;
  producer.remote = true;
  producer.boot();
  wire::Request many =
      LoneProducer::parse("submit {queue: 'idle' batch: 'many' last: true parts {}}");
  wire::Request wide =
      LoneProducer::parse("submit {queue: 'idle' batch: 'wide' last: true parts {payloads: ''}}");
  for (std::uint64_t id = 1; id <= limits::prerequisites; ++id) {
    many.mutable_submit()->mutable_parts(0)->add_payloads();
    wide.mutable_submit()->mutable_parts(0)->mutable_options()->add_after_jobs(id);
    if (id % limits::message_items != 0 && id != limits::prerequisites) continue;
    many.mutable_submit()->set_last(id == limits::prerequisites);
    many.mutable_submit()->set_first_index(producer.ask(many).submitted().consumed());
    many.mutable_submit()->mutable_parts(0)->clear_payloads();
  }
  producer.round_trips = 0;
  REQUIRE(producer.ask(wide).has_submitted());
  const std::uint64_t other = producer.post(LoneProducer::parse(R"(submit {queue: 'idle'
      batch: 'other' last: true parts {payloads: '' options {after_jobs: 1}}})"));
  for (int turns = 0; turns < 10; ++turns) producer.pass({});
  CHECK(producer.replies.contains(other));
  CHECK(producer.round_trips < 100);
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
