#include <chrono>
#include <string>
#include <vector>

#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

using namespace std::chrono_literals;

const CoreOptions short_steps{.sizes = {.row_jobs = 10, .step_work = 20'000, .step_jobs = 20}};

wire::Request selecting(wire::Select::Action action, std::uint64_t job = 0) {
  wire::Request request;
  request.mutable_select()->set_action(action);
  if (job != 0) request.mutable_select()->set_job(job);
  return request;
}

}  // namespace

TEST_CASE("no job runs because the one before it was cancelled with it", "[lifecycle]") {
  LoneProducer producer{short_steps};
  producer.boot();
  const bool grouped = GENERATE(true, false);
  wire::Request limit;
  limit.mutable_configure()->set_queue("q");
  limit.mutable_configure()->set_concurrency(grouped ? 0 : 1);
  producer.ask(limit);
  producer.ask(LoneProducer::batch("b", "q", 200, [&](int, wire::JobOptions& options) {
    if (grouped) options.set_group("g");
  }));

  wire::Request cancel = selecting(wire::Select::CANCEL);
  const wire::Selected first = producer.ask(cancel).selected();
  REQUIRE(!first.complete());
  producer.report_held_jobs(wire::Run::INTERRUPTED);
  const bool restarted = GENERATE(false, true);
  if (restarted) {
    producer.lose_power(1);
    producer.boot();
  }
  cancel.mutable_select()->set_cursor(first.cursor());
  cancel.mutable_select()->set_last_job(first.last_job());
  const std::uint64_t matched = first.matched() + producer.select(cancel.select());

  CHECK(producer.pushed == std::vector<std::uint64_t>{1});
  CHECK(producer.queue().counts().cancelled() == 200);
  CHECK((restarted || matched == 200));
}

TEST_CASE("a retry that is sent again is applied once", "[lifecycle]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("b", "x");
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  wire::Request retry = selecting(wire::Select::RETRY, 1);
  retry.mutable_select()->set_once(77);
  REQUIRE(producer.ask(retry).selected().matched() == 1);
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  producer.lose_power(1);
  producer.boot();

  CHECK(producer.ask(retry).selected().matched() == 1);
  CHECK(producer.show(1).state() == wire::STATE_FAILED);
  retry.mutable_select()->set_once(78);
  producer.ask(retry);
  CHECK(producer.pushed.size() == 3);
}

TEST_CASE("a retry while --max-failures is still cancelling runs that job alone", "[lifecycle]") {
  LoneProducer producer{short_steps};
  producer.boot();
  wire::Request submit =
      LoneProducer::batch("b", "q", 300, [](int index, wire::JobOptions& options) {
        if (index > 0) options.set_delay_ms(1000);
      });
  submit.mutable_submit()->set_max_failures(1);
  producer.ask(submit);
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  REQUIRE(producer.queue().counts().waiting() > 100);

  REQUIRE(producer.ask(selecting(wire::Select::RETRY, 1)).selected().matched() == 1);
  producer.pass(2s);
  CHECK(producer.pushed == std::vector<std::uint64_t>{1, 1});
  CHECK(producer.queue().counts().cancelled() == 299);
}

TEST_CASE("the oldest wait is the longest, whatever else has become ready since", "[lifecycle]") {
  LoneProducer producer;
  producer.boot();
  const auto plain = [](int, wire::JobOptions&) {};
  producer.ask(LoneProducer::batch("older", "idle", 1, plain));
  producer.ask(selecting(wire::Select::CANCEL, 1));
  producer.ask(LoneProducer::batch(
      "delayed", "idle", 1, [](int, wire::JobOptions& options) { options.set_delay_ms(2000); }));
  producer.ask(LoneProducer::batch("waiting", "idle", 1, plain));
  producer.pass(3s);

  wire::Request retry = selecting(wire::Select::RETRY, 1);
  retry.mutable_select()->add_states(wire::STATE_CANCELLED);
  REQUIRE(producer.ask(retry).selected().matched() == 1);
  producer.ask(LoneProducer::batch("urgent", "idle", 60, [](int index, wire::JobOptions& options) {
    options.set_priority(index + 1);
  }));
  CHECK(producer.queue("idle").oldest_waiting_ms() == 3000);
  producer.ask(selecting(wire::Select::CANCEL, 3));
  CHECK(producer.queue("idle").oldest_waiting_ms() == 1000);
}

TEST_CASE("a job's last chance is alone, and living through it clears the job", "[lifecycle]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("long", "x");
  for (int crash = 0; crash < 4; ++crash) producer.report_held_jobs(wire::Run::LOST);
  REQUIRE(producer.show(1).crashes() == 4);
  producer.submit("poison", "y");
  CHECK(producer.show(2).state() == wire::STATE_WAITING);

  SECTION("it dies alone") {
    producer.report_held_jobs(wire::Run::LOST);
    CHECK(producer.show(1).state() == wire::STATE_FAILED);
  }
  SECTION("it dies later, beside another") {
    producer.pass(1100ms);
    REQUIRE(producer.show(2).state() == wire::STATE_RUNNING);
    producer.report_held_jobs(wire::Run::LOST);
    CHECK(producer.show(1).state() == wire::STATE_RUNNING);
    CHECK(producer.show(1).crashes() == 1);
  }
}

TEST_CASE("a batch of one job can be resumed with more", "[lifecycle]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("b", "first");
  if (GENERATE(false, true)) producer.report_held_jobs();
  wire::Request more = LoneProducer::batch("b", "q", 2, [](int, wire::JobOptions&) {});
  more.mutable_submit()->set_submitter(99);
  more.mutable_submit()->set_resume(true);
  more.mutable_submit()->set_first_index(1);
  REQUIRE(producer.ask(more).submitted().consumed() == 3);
  producer.report_held_jobs();
  producer.lose_power(1);
  producer.boot();

  wire::Request read;
  read.mutable_results()->set_batch("b");
  read.mutable_results()->set_order(GENERATE(wire::Results::SUBMITTED, wire::Results::FINISHED));
  const wire::ResultsPage page = producer.ask(read).results();
  REQUIRE(page.jobs_size() == 3);
  CHECK(page.complete());
  CHECK(page.jobs(0).outcome().output() == "did first");
  CHECK(page.batch().counts().succeeded() == 3);
}

}  // namespace drainq::producer
