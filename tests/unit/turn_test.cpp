#include <chrono>
#include <string>
#include <vector>

#include "common/hold.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/ledger.h"
#include "tests/support/store_rows.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {

TEST_CASE("jobs with options of their own cost a remote store no round trip each", "[turn]") {
  constexpr int jobs = 3000;
  LoneProducer producer{{.keep = std::chrono::hours{1}}};
  producer.remote = true;
  producer.boot();
  const auto cold_start = [&] {
    producer.lose_power(1);
    producer.boot();
    producer.round_trips = 0;
  };
  const auto shape = [](int index, wire::JobOptions& options) {
    options.set_idempotency_key("key-" + std::to_string(index));
    options.set_group("group-" + std::to_string(index % 1000));
    options.set_priority(index % 10);
    options.set_backoff_ms(100);
  };
  wire::Request pause;
  pause.mutable_configure()->set_queue("q");
  pause.mutable_configure()->set_paused(true);
  producer.ask(pause);
  producer.round_trips = 0;

  REQUIRE(producer.ask(LoneProducer::batch("own", "q", jobs, shape)).submitted().consumed() ==
          jobs);
  std::vector<std::string> singles(500, "one-");
  for (std::size_t at = 0; at < singles.size(); ++at) singles[at] += std::to_string(at);
  producer.submit_together(singles);
  CHECK(producer.round_trips < 15);

  cold_start();
  CHECK(producer.ask(LoneProducer::batch("again", "q", jobs, shape)).submitted().duplicates() ==
        jobs);
  CHECK(producer.round_trips < 15);

  cold_start();
  pause.mutable_configure()->set_paused(false);
  producer.ask(pause);
  producer.report_held_jobs(wire::Run::FAILED);
  for (int turn = 0; producer.queue().counts().succeeded() < jobs + singles.size(); ++turn) {
    REQUIRE(turn < 50);
    producer.pass(std::chrono::milliseconds{200});
    producer.report_held_jobs();
  }
  CHECK(producer.round_trips < 60);

  cold_start();
  CHECK(producer.select({}) == jobs + singles.size());
  CHECK(producer.round_trips < 40);

  cold_start();
  for (int turn = 0; turn < 10; ++turn) producer.pass(std::chrono::hours{1});
  CHECK(producer.queue().counts().succeeded() == 0);
  CHECK(producer.round_trips < 40);
  CHECK(producer.most_round_trips < 25);
}

TEST_CASE("a status reads nothing for each queue, and a held request nothing while it waits",
          "[turn]") {
  LoneProducer producer;
  producer.remote = true;
  producer.boot();
  for (int queue = 0; queue < 200; ++queue) {
    const std::string name = "idle-" + std::to_string(queue);
    producer.ask(LoneProducer::batch(name, name, 1, [](int, wire::JobOptions&) {}));
  }
  const std::uint64_t job = producer.submit("awaited", "x").submitted().id();
  producer.lose_power(1);
  producer.boot();
  producer.pass(std::chrono::seconds{4});
  wire::Request wait;
  wait.mutable_show()->set_id(1);
  wait.mutable_show()->set_hold_ms(30'000);
  const std::uint64_t waiting = producer.post(wait);

  producer.round_trips = 0;
  CHECK(producer.queue("idle-199").oldest_waiting_ms() == 4000);
  for (int turn = 0; turn < 20; ++turn) producer.pass(std::chrono::milliseconds{100});
  CHECK(producer.round_trips == 0);
  CHECK(producer.show(job).state() == wire::STATE_RUNNING);

  CHECK(!producer.replies.contains(waiting));
  wire::Select cancel;
  cancel.set_action(wire::Select::CANCEL);
  cancel.set_job(1);
  producer.select(cancel);
  CHECK(producer.replies.at(waiting).job().state() == wire::STATE_CANCELLED);
}

TEST_CASE("one request waits for any of many jobs, and is answered with the first to end",
          "[turn]") {
  LoneProducer producer;
  producer.boot();
  producer.ask(LoneProducer::batch("b", "unserved", 252, [](int, wire::JobOptions&) {}));
  wire::Request wait;
  wire::Show& show = *wait.mutable_show();
  show.set_id(1);
  for (JobId id = 2; id <= 251; ++id) show.add_or_ids(id);
  CHECK(producer.ask(wait).job().id() == 1);

  show.set_hold_ms(30'000);
  const std::uint64_t waiting = producer.post(wait);
  producer.ask("select {action: CANCEL job: 252}");
  CHECK(!producer.replies.contains(waiting));
  producer.ask("select {action: CANCEL job: 170}");
  CHECK(producer.replies.at(waiting).job().id() == 170);
  CHECK(producer.replies.at(waiting).job().state() == wire::STATE_CANCELLED);

  show.set_or_ids(0, 5000);
  CHECK(producer.ask(wait).refusal().reason() == wire::Refusal::NOT_FOUND);
  show.add_or_ids(2);
  CHECK(producer.ask(wait).refusal().reason() == wire::Refusal::INVALID);
}

TEST_CASE("past the limit on awaited jobs a wait for one job is still held", "[turn][large]") {
  LoneProducer producer;
  producer.boot();
  producer.ask(LoneProducer::batch("b", "unserved", 251, [](int, wire::JobOptions&) {}));
  wire::Request wait;
  wait.mutable_show()->set_id(1);
  wait.mutable_show()->set_hold_ms(30'000);
  wire::Request wait_for_many = wait;
  for (JobId id = 2; id <= 251; ++id) wait_for_many.mutable_show()->add_or_ids(id);
  for (std::size_t jobs = 0; jobs < limits::awaited_jobs; jobs += 250) producer.post(wait_for_many);
  producer.post(wait);
  REQUIRE(producer.replies.empty());
  CHECK(producer.ask(wait_for_many).refusal().reason() == wire::Refusal::BUSY);
}

TEST_CASE("past the limit on held requests only further waits are refused", "[turn][large]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("awaited", "x");
  wire::Request wait;
  wait.mutable_show()->set_id(1);
  wait.mutable_show()->set_hold_ms(30'000);
  for (std::size_t held = 0; held < limits::held_requests; ++held) producer.post(wait);
  REQUIRE(producer.replies.empty());

  CHECK(producer.ask(wait).refusal().reason() == wire::Refusal::BUSY);
  CHECK(producer.show(1).state() == wire::STATE_RUNNING);
  CHECK(producer.submit("other", "y").submitted().id() == 2);
  producer.hang_up();
  producer.post(wait);
  producer.report_held_jobs();
  CHECK(producer.replies.size() == 1);
}

TEST_CASE("a dry run is answered while the store cannot be written", "[turn]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("kept", "x");
  producer.disk.fail(test::FakeDisk::Fault::full);
  wire::Request large = LoneProducer::batch("large", "other", 1, [](int, wire::JobOptions&) {});
  large.mutable_submit()->mutable_parts(0)->set_payloads(0, std::string(8 * limits::mib, 'x'));
  REQUIRE(producer.ask(large).refusal().reason() == wire::Refusal::STORE_FAILED);
  const std::string set = "set_schedules {set {name: 's' queue: 'q' cron: '* * * * *'} ";
  CHECK(producer.ask(set + "}").refusal().reason() == wire::Refusal::STORE_FAILED);
  CHECK(producer.ask(set + "dry_run: true}").schedules().schedules_size() == 1);
  CHECK(producer.ask("select {action: CANCEL dry_run: true}").selected().matched() == 1);
  CHECK(producer.ask("deletion {action: COUNT batch: 'kept'}").has_deletion());
}

TEST_CASE("a request may wait for as long as its hold_ms says", "[turn]") {
  wire::Request request;
  CHECK(hold_of(request).count() == 0);
  request.mutable_submit();
  CHECK(hold_of(request).count() == 0);
  request.mutable_deletion()->set_hold_ms(70);
  CHECK(hold_of(request).count() == 70);
  request.mutable_show()->set_hold_ms(UINT32_MAX);
  CHECK(hold_of(request) == limits::hold);
}

TEST_CASE("a request with a field that the producer does not know is refused", "[turn]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("kept", "x");
  wire::Request request;
  google::protobuf::Message* extended = &request;
  SECTION("a cancel") {
    request.mutable_select()->set_action(wire::Select::CANCEL);
    extended = request.mutable_select();
  }
  SECTION("a pause") {
    request.mutable_configure()->set_queue("q");
    request.mutable_configure()->set_paused(true);
    extended = request.mutable_configure();
  }
  SECTION("a job option") {
    request = LoneProducer::batch("new", "q", 2, [](int, wire::JobOptions&) {});
    extended = request.mutable_submit()->mutable_parts(1)->mutable_options();
  }
  extended->GetReflection()->MutableUnknownFields(extended)->AddVarint(999, 1);

  CHECK(producer.ask(request).refusal().message().ends_with("upgrade it first"));
  producer.report_held_jobs(wire::Run::HANDED_BACK);
  CHECK(producer.pushed == std::vector<std::uint64_t>{1, 1});
}

TEST_CASE("a store that needs a feature of a later release is refused by its name", "[turn]") {
  LoneProducer producer;
  {
    const auto store = producer.disk.opener()();
    Ledger ledger{*store, {}};
    stored::Meta meta;
    meta.add_features("time travel");
    ledger.put(Table::meta, numbered(0), meta);
    ledger.commit();
  }
  const std::string message = test::message_of<StoreRefused>([&] { producer.boot(); });
  CHECK(message.find("uses time travel") != std::string::npos);
}

}  // namespace drainq::producer
