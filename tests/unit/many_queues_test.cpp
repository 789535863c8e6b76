#include <drainq/client.pb.h>
#include <drainq/consumer.pb.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <set>
#include <string>
#include <vector>

#include "producer/core/verdicts/offers.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

// The producer's core on a remote store with no cache, so that any look at a queue's jobs is a
// round trip, and one consumer that serves "q" and the queues "0", "1" and so on.
class CrowdedProducer {
 public:
  explicit CrowdedProducer(int queues) : queues_(queues) { log().set_level(spdlog::level::off); }
  ~CrowdedProducer() { log().set_level(log_level_); }

  void connect(std::uint32_t slots) {
    wire::FromConsumer message = from_consumer();
    wire::Hello& hello = *message.mutable_hello();
    hello.add_queues("q");
    for (int queue = 0; queue < queues_; ++queue) hello.add_queues(std::to_string(queue));
    hello.set_slots(slots);
    credit_.set_slots(slots);
    credit_.set_jobs(slots);
    credit_.set_bytes(1'000'000'000);
    *hello.mutable_credit() = credit_;
    post(Channel::jobs, message);
    settle();
  }

  void give_credit(std::uint64_t jobs, const std::string& closed = {}) {
    credit_.set_jobs(credit_.jobs() + jobs);
    wire::FromConsumer message = from_consumer();
    *message.mutable_credit() = credit_;
    if (!closed.empty()) message.mutable_credit()->add_closed_queues(closed);
    post(Channel::jobs, message);
    settle();
  }

  void submit(const std::string& queue, int jobs, const std::string& tenant = {}) {
    post(Channel::clients,
         LoneProducer::batch("b" + std::to_string(++batches_), queue, jobs,
                             [&](int, wire::JobOptions& options) { options.set_tenant(tenant); }));
  }

  void configure(const std::string& queue, wire::Configure change) {
    change.set_queue(queue);
    wire::Request request;
    *request.mutable_configure() = change;
    post(Channel::clients, request);
  }

  void end_held_jobs(const wire::Run& run) {
    wire::Reports reports;
    reports.set_session(1);
    for (const wire::Lease& lease : std::exchange(held, {})) {
      for (int i = 0; i < lease.payloads_size(); ++i) {
        wire::Report& report = *reports.add_reports();
        report.set_job(lease.first_job() + i);
        report.set_lease(lease.token());
        *report.mutable_run() = run;
      }
    }
    post(Channel::results, reports);
  }

  // Runs turns until the producer would sleep.
  void settle(std::chrono::milliseconds after = {}) {
    now_ = {now_.uptime + after, now_.unix_ms + after.count()};
    for (int turns = 0; turns == 0 || next_timeout().count() == 0; ++turns) {
      REQUIRE(turns < 10'000);
      for (const Outgoing& sent : core_.turn(now_, std::exchange(arrived_, {}))) {
        wire::ToConsumer told;
        if (sent.channel == Channel::jobs) REQUIRE(told.ParseFromString(sent.bytes));
        for (const wire::Lease& lease : told.push().leases()) {
          held.push_back(lease);
          pushed += lease.payloads_size();
        }
      }
    }
  }

  [[nodiscard]] std::chrono::milliseconds next_timeout() const { return core_.next_timeout(); }

  std::vector<wire::Lease> held;
  int pushed = 0;
  std::size_t round_trips = 0;

 private:
  static wire::FromConsumer from_consumer() {
    wire::FromConsumer message;
    message.set_session(1);
    message.set_handshake(1);
    return message;
  }

  template <class Message>
  void post(Channel channel, Message message) {
    message.set_version(wire::VERSION_CURRENT);
    arrived_.push_back({channel, "peer", frames_.emplace_back(message.SerializeAsString())});
  }

  spdlog::level::level_enum log_level_ = log().level();
  int queues_;
  int batches_ = 0;
  wire::Credit credit_;
  std::deque<std::string> frames_;
  std::vector<Incoming> arrived_;
  test::FakeDisk disk_;
  ClockReading now_{{}, 1'800'000'000'000};
  Core core_{{.sizes = {.cached_table_bytes = 0, .cached_records = 0}},
             [this] { return std::make_unique<test::RemoteStore>(disk_.opener()(), round_trips); },
             now_};
};

wire::Run run_that_ends(wire::Run::End end) {
  wire::Run run;
  run.set_end(end);
  return run;
}

}  // namespace

TEST_CASE("the jobs of many queues are read together", "[dispatch]") {
  constexpr int queues = 300;
  const std::string tenant = GENERATE("", "tenant");
  CrowdedProducer producer{queues};
  for (int queue = 0; queue < queues; ++queue) producer.submit(std::to_string(queue), 1, tenant);
  producer.settle();
  producer.round_trips = 0;
  producer.connect(queues);
  CHECK(producer.pushed == queues);
  CHECK(producer.round_trips < queues / 10);
}

TEST_CASE("queues that cannot move are left alone until they can", "[dispatch]") {
  using std::chrono::milliseconds;
  constexpr int queues = 50;
  const std::string cause = GENERATE("concurrency", "rate", "snooze", "tenant concurrency",
                                     "tenant rate", "tenant snooze");
  const std::string tenant = GENERATE("", "tenant");
  CAPTURE(cause, tenant);
  wire::Configure limit;
  if (cause.starts_with("tenant")) limit.set_each_tenant(true);
  if (cause.ends_with("concurrency")) limit.set_concurrency(1);
  if (cause.ends_with("rate")) limit.set_rate(1);

  CrowdedProducer producer{queues};
  for (int queue = 0; queue < queues; ++queue) {
    producer.configure(std::to_string(queue), limit);
    producer.submit(std::to_string(queue), 2, tenant);
  }
  producer.settle();
  producer.connect(queues);
  REQUIRE(producer.pushed == queues);
  if (cause.ends_with("snooze")) {
    wire::Run snooze = run_that_ends(wire::Run::SNOOZED);
    snooze.set_snooze_ms(1000);
    snooze.set_snooze_scope(cause == "snooze" ? wire::Run::QUEUE : wire::Run::TENANT);
    producer.end_held_jobs(snooze);
  }
  if (cause.ends_with("rate")) producer.end_held_jobs(run_that_ends(wire::Run::SUCCEEDED));
  producer.give_credit(10'000);
  REQUIRE(producer.pushed == queues);

  // Another queue's jobs are even prefetched.
  const auto limited = std::exchange(producer.held, {});
  if (!cause.ends_with("concurrency")) {
    producer.submit("q", 2 * queues);
    producer.settle();
    CHECK(producer.pushed == 3 * queues);
    producer.end_held_jobs(run_that_ends(wire::Run::SUCCEEDED));
    producer.settle();
  }
  producer.round_trips = 0;
  producer.settle(milliseconds{1});
  CHECK(producer.round_trips == 0);
  CHECK(producer.next_timeout() > milliseconds{100});

  producer.held = limited;
  producer.end_held_jobs(run_that_ends(wire::Run::SUCCEEDED));
  producer.settle(milliseconds{999});
  std::set<std::string> moved;
  for (const wire::Lease& lease : producer.held) moved.insert(lease.queue());
  CHECK(moved.size() == queues);
}

TEST_CASE("a consumer's queues take turns, although some close and open", "[dispatch]") {
  constexpr int queues = 20;
  const bool flapping = GENERATE(false, true);
  CrowdedProducer producer{queues};
  for (int queue = 0; queue < queues; ++queue) producer.submit(std::to_string(queue), 5);
  producer.settle();
  producer.connect(1);
  std::set<std::string> served;
  for (int job = 0; job < queues; ++job) {
    served.insert(producer.held.at(0).queue());
    producer.end_held_jobs(run_that_ends(wire::Run::SUCCEEDED));
    producer.give_credit(1, flapping && job % 2 == 0 ? "q" : "");
  }
  CHECK(served.size() == queues);
}

TEST_CASE("an offer that was withdrawn is out of sight until it is renewed", "[dispatch]") {
  const std::vector<std::string> queues{"a", "b", "c"};
  Offers offers;
  offers.seat(SessionId{1}, queues, queues);
  offers.seat(SessionId{2}, queues, std::span{queues}.first(1));
  const auto withdraw_all = [&](std::int64_t now) {
    std::string seen;
    offers.advance(now);
    for (Offers::Line* line : offers.lines()) {
      for (; !line->offered.empty(); Offers::withdraw(*line)) seen += *line->offered.front()->queue;
    }
    return seen;
  };
  CHECK(withdraw_all(0) == "abca");
  offers.advance(0);
  CHECK(offers.lines().empty());

  offers.offer("b");
  offers.offer_at("a", 20);
  offers.offer_at("a", 10);
  offers.offer_at("unserved", 5);
  CHECK(offers.next() == 10);
  CHECK(withdraw_all(9) == "b");
  CHECK(withdraw_all(10) == "aa");

  offers.offer_at("c", 30);
  offers.unseat(SessionId{1});
  offers.unseat(SessionId{2});
  CHECK(offers.next() == highest_number);
}

}  // namespace drainq::producer
