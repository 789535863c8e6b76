#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "consumer/core/core.h"
#include "tests/support/catch.h"

namespace drainq::consumer {
namespace {

using std::chrono::milliseconds;

// A core that has been welcomed, with the test in the place of the producer and the workers.
struct WelcomedCore {
  explicit WelcomedCore(std::size_t slots, std::size_t addresses = 1)
      : core({.session = SessionId{7},
              .queues = {"a", "b"},
              .slots = slots,
              .grace = milliseconds{1000},
              .addresses = addresses},
             now) {
    core.connected(Channel::jobs, now);
    core.connected(Channel::results, now);
    turn();
    welcome();
  }

  void send(wire::ToConsumer message) {
    message.set_version(wire::VERSION_CURRENT);
    message.set_handshake(handshake);
    core.receive(std::move(message), now);
  }

  void welcome() {
    wire::ToConsumer message;
    message.mutable_welcome()->set_consumer_timeout_ms(10'000);
    send(message);
  }

  void refuse(wire::Refusal::Reason reason) {
    wire::ToConsumer message;
    message.mutable_refusal()->set_reason(reason);
    send(message);
  }

  void push(std::uint64_t count, std::size_t bytes = 1) {
    wire::ToConsumer message;
    wire::Lease& lease = *message.mutable_push()->add_leases();
    lease.set_token(1);
    lease.set_queue("a");
    lease.set_first_job(pushed + 1);
    for (std::uint64_t i = 0; i < count; ++i) lease.add_payloads(std::string(bytes, 'x'));
    pushed += count;
    send(message);
  }

  Actions turn() {
    Actions actions = core.turn(now, 1);
    for (const auto& message : actions.to_jobs) {
      handshake = message.handshake();
      credit = message.has_hello() ? message.hello().credit() : message.credit();
    }
    unacknowledged.insert(unacknowledged.end(), actions.to_results.begin(),
                          actions.to_results.end());
    return actions;
  }

  // Returns how the acknowledged runs ended.
  std::vector<wire::Run::End> acknowledge() {
    std::vector<wire::Run::End> ends;
    for (const auto& reports : std::exchange(unacknowledged, {})) {
      wire::Acknowledgement message;
      message.set_version(wire::VERSION_CURRENT);
      message.set_first_number(reports->first_number());
      message.set_count(reports->reports_size());
      core.receive(message, now);
      for (const auto& report : reports->reports()) ends.push_back(report.run().end());
    }
    return ends;
  }

  void finish(std::size_t output_bytes = 0) {
    wire::Run run;
    run.set_end(wire::Run::SUCCEEDED);
    run.set_output(std::string(output_bytes, 'x'));
    core.finish(0, now, std::move(run));
  }

  void run_jobs(int count, Time each) {
    for (int i = 0; i < count; ++i) {
      push(1);
      REQUIRE(core.take(0, now));
      now += each;
      finish();
      turn();
      acknowledge();
    }
  }

  // Turns whenever the core asks to, until it rebuilds the jobs link. Returns how long that took.
  Time time_until_rebuild() {
    const Time start = now;
    for (Actions actions = turn(); !actions.rebuild.jobs; actions = turn()) {
      now += actions.max_wait;
      REQUIRE(now - start < std::chrono::hours{1});
    }
    return now - start;
  }

  [[nodiscard]] std::uint64_t room() const { return credit.jobs() - pushed; }

  Time now{};
  Core core;
  std::uint64_t handshake = 0;
  std::uint64_t pushed = 0;
  wire::Credit credit;
  UnacknowledgedReports::Messages unacknowledged;
};

TEST_CASE("a consumer prefetches thousands of tiny jobs, some short ones and no long ones",
          "[consumer]") {
  WelcomedCore c{4};
  CHECK(c.room() == 4);
  SECTION("tiny") {
    c.run_jobs(3000, std::chrono::microseconds{1});
    CHECK(c.room() > 2000);
  }
  SECTION("short") {
    c.run_jobs(50, milliseconds{10});
    CHECK(c.room() >= 8);
    CHECK(c.room() <= 20);
  }
  SECTION("long") {
    c.run_jobs(5, milliseconds{500});
    CHECK(c.room() == 4);
  }
}

TEST_CASE("a report has the end of its own job's stderr", "[consumer]") {
  WelcomedCore c{1};
  c.push(1);
  REQUIRE(c.core.take(0, c.now));
  c.core.work().note_stderr(0, "\u00e9");  // The limit falls inside this character.
  c.core.work().note_stderr(0, std::string(limits::stderr_bytes - 1, 'x'));
  c.finish();
  c.push(1);
  REQUIRE(c.core.take(0, c.now));
  c.core.work().note_stderr(0, "short");
  c.finish();

  const Actions actions = c.turn();
  const auto& reports = actions.to_results.at(0)->reports();
  REQUIRE(reports.size() == 2);
  CHECK(reports[0].run().stderr_tail() == std::string(limits::stderr_bytes - 1, 'x'));
  CHECK(reports[0].run().stderr_skipped() == 2);
  CHECK(reports[1].run().stderr_tail() == "short");
  CHECK_FALSE(reports[1].run().stderr_cut());
}

TEST_CASE("a prefetched job that waited too long is handed back and ends the prefetch",
          "[consumer]") {
  WelcomedCore c{1};
  c.run_jobs(50, milliseconds{1});
  c.push(3);
  REQUIRE(c.core.take(0, c.now));
  c.now += limits::prefetch_age;
  c.finish();
  CHECK_FALSE(c.core.take(0, c.now));
  c.turn();
  CHECK(c.acknowledge() ==
        std::vector{wire::Run::SUCCEEDED, wire::Run::HANDED_BACK, wire::Run::HANDED_BACK});
  c.turn();
  CHECK(c.room() == 1);
}

TEST_CASE("no later job overtakes one that is handed back for its age", "[consumer]") {
  WelcomedCore c{1};
  c.run_jobs(50, milliseconds{1});
  c.push(2);
  REQUIRE(c.core.take(0, c.now));
  c.now += limits::prefetch_age / 2;
  c.push(1);
  c.now += limits::prefetch_age / 2;
  c.finish();
  CHECK_FALSE(c.core.take(0, c.now));
  c.turn();
  CHECK(c.room() == 0);

  c.push(1);  // It was under way.
  CHECK_FALSE(c.core.take(0, c.now));
  CHECK(c.acknowledge() ==
        std::vector{wire::Run::SUCCEEDED, wire::Run::HANDED_BACK, wire::Run::HANDED_BACK});
  c.turn();
  CHECK(c.room() == 0);
  CHECK(c.acknowledge() == std::vector{wire::Run::HANDED_BACK});
  c.turn();
  CHECK(c.room() == 1);
  c.push(1);
  CHECK(c.core.take(0, c.now));
}

TEST_CASE("reports gather for a moment only while every slot has a next job", "[consumer]") {
  WelcomedCore c{1};
  c.run_jobs(50, milliseconds{1});
  c.push(2);
  REQUIRE(c.core.take(0, c.now));
  c.now += milliseconds{1};
  c.finish();
  const Actions actions = c.turn();
  CHECK(actions.to_results.empty());
  CHECK(actions.max_wait < milliseconds{10});

  REQUIRE(c.core.take(0, c.now));
  c.finish();
  CHECK(c.core.wants_turn());
  c.turn();
  REQUIRE(c.unacknowledged.size() == 1);
  CHECK(c.unacknowledged[0]->reports_size() == 2);
}

TEST_CASE("a job for a free slot starts even if its worker wakes late", "[consumer]") {
  WelcomedCore c{1};
  c.push(1);
  c.now += 5 * limits::prefetch_age;
  c.turn();
  CHECK(c.core.take(0, c.now));
}

TEST_CASE("jobs found in the socket after a long pause are not started", "[consumer]") {
  WelcomedCore c{1};
  c.now += std::chrono::minutes{1};
  c.push(1);
  CHECK_FALSE(c.core.take(0, c.now));
  CHECK_FALSE(c.turn().rebuild.jobs);
  CHECK(c.acknowledge() == std::vector{wire::Run::HANDED_BACK});
}

TEST_CASE("waiting payloads use up the credit in bytes", "[consumer]") {
  WelcomedCore c{16};
  c.push(8, limits::mib);
  c.turn();
  CHECK(c.credit.bytes() == 8 * limits::mib);
  for (std::size_t slot = 0; slot < 4; ++slot) REQUIRE(c.core.take(slot, c.now));
  CHECK(c.core.wants_turn());
  c.turn();
  CHECK(c.credit.bytes() == 12 * limits::mib);
}

TEST_CASE("no job starts while unacknowledged reports are over the cap", "[consumer]") {
  WelcomedCore c{2};
  c.push(2);
  REQUIRE(c.core.take(0, c.now));
  c.finish(UnacknowledgedReports::max_bytes);
  CHECK_FALSE(c.core.take(0, c.now));
  c.turn();
  CHECK(c.room() == 0);
  c.acknowledge();
  CHECK(c.turn().wake_workers == 1);
  CHECK(c.core.take(0, c.now));
}

TEST_CASE("a job's last report does not overtake its checkpoint", "[consumer]") {
  WelcomedCore c{1};
  c.push(1);
  REQUIRE(c.core.take(0, c.now));
  c.core.work().checkpoint(0, "old");
  c.core.work().checkpoint(0, "new");
  const Actions actions = c.turn();
  REQUIRE(actions.to_results.size() == 1);
  REQUIRE(actions.to_results[0]->reports_size() == 1);
  CHECK(actions.to_results[0]->reports(0).checkpoint() == "new");
  c.finish();
  CHECK(c.turn().to_results.empty());
  c.acknowledge();
  CHECK(c.turn().to_results.size() == 1);
}

TEST_CASE("a stream of other reports does not hold a checkpoint back", "[consumer]") {
  WelcomedCore c{2};
  c.push(1);
  REQUIRE(c.core.take(1, c.now));
  for (int i = 0; i < 3; ++i) {
    c.push(1);
    REQUIRE(c.core.take(0, c.now));
    c.finish();
    c.turn();
  }
  c.core.work().checkpoint(1, "saved");
  c.unacknowledged.resize(1);
  c.acknowledge();
  const Actions actions = c.turn();
  REQUIRE(actions.to_results.size() == 1);
  CHECK(actions.to_results[0]->reports().rbegin()->checkpoint() == "saved");
}

TEST_CASE("a queue is closed while its handler is full and another is not", "[consumer]") {
  WelcomedCore c{2};
  c.core.set_capacity(0, 1);
  c.turn();
  CHECK(c.credit.closed_queues().empty());
  c.push(2);
  REQUIRE(c.core.take(0, c.now));
  CHECK_FALSE(c.core.take(1, c.now));
  c.turn();
  REQUIRE(c.credit.closed_queues_size() == 1);
  CHECK(c.credit.closed_queues(0) == "a");
  CHECK(c.credit.slots() == 2);
}

TEST_CASE("a job that starts sends no credit, and a handler's trouble does", "[consumer]") {
  WelcomedCore c{2};
  c.push(1);
  c.turn();
  REQUIRE(c.core.take(0, c.now));
  c.now += milliseconds{90};
  CHECK(c.turn().to_jobs.empty());
  c.core.set_trouble(1, "no such file");
  c.turn();
  CHECK(c.credit.trouble() == "no such file");
  c.core.set_trouble(1, "");
  c.turn();
  CHECK(c.credit.trouble().empty());
}

TEST_CASE("a crash is reported as one", "[consumer]") {
  WelcomedCore c{1};
  c.push(1);
  REQUIRE(c.core.take(0, c.now));
  wire::Run run;
  run.set_end(wire::Run::LOST);
  c.core.finish(0, c.now, std::move(run));
  c.turn();
  CHECK(c.acknowledge() == std::vector{wire::Run::LOST});
}

TEST_CASE("leases that share a token keep their labels, and are held and stopped job by job",
          "[consumer]") {
  WelcomedCore c{3};
  wire::ToConsumer push;
  for (const std::uint64_t job : {9U, 2U, 5U}) {
    wire::Lease& lease = *push.mutable_push()->add_leases();
    lease.set_token(4);
    lease.set_queue(job == 2 ? "b" : "a");
    lease.set_first_job(job);
    lease.set_group("g" + std::to_string(job));
    lease.add_payloads("x");
  }
  c.send(push);
  CHECK(c.core.take(0, c.now).value().labels->group() == "g9");
  CHECK(c.core.take(1, c.now).value().labels->group() == "g2");

  c.core.connected(Channel::jobs, c.now);
  const wire::Hello hello = c.turn().to_jobs.at(0).hello();
  REQUIRE(hello.held_size() == 1);
  CHECK(std::vector(hello.held(0).jobs().begin(), hello.held(0).jobs().end()) ==
        std::vector<std::uint64_t>{9, 2, 5});

  wire::ToConsumer stop;
  for (const std::uint64_t job : {5U, 2U}) {
    wire::LeasedJobs& lease = *stop.mutable_stop()->add_leases();
    lease.set_lease(4);
    lease.add_jobs(job);
  }
  c.send(stop);
  CHECK(c.turn().stop_slots == std::vector<std::size_t>{1});
  CHECK(c.acknowledge() == std::vector{wire::Run::HANDED_BACK});
}

TEST_CASE("silence rebuilds a link, later each time a large message is on its way", "[consumer]") {
  WelcomedCore c{1};
  const Time silence = limits::silence(milliseconds{10'000});
  CHECK(c.time_until_rebuild() == silence);
  for (const unsigned rebuilds : {0U, 1U}) {
    c.core.connected(Channel::jobs, c.now);
    c.turn();
    wire::ToConsumer message;
    message.mutable_heartbeat()->set_coming_bytes(limits::mib);
    c.send(message);
    CHECK(c.time_until_rebuild() == silence + limits::transfer_allowance(limits::mib, rebuilds));
  }
}

TEST_CASE("a consumer leaves a standby at once, and gives up only when all turn it away",
          "[consumer]") {
  WelcomedCore c{1, 2};
  const auto reason = GENERATE(wire::Refusal::STANDBY, wire::Refusal::WRONG_VERSION);
  c.refuse(reason);
  c.now += milliseconds{200};
  const Actions actions = c.turn();
  CHECK((actions.rebuild.jobs && actions.rebuild.results));
  CHECK(actions.rebuild.address == 1);
  CHECK_FALSE(actions.exit_code);

  c.core.connected(Channel::jobs, c.now);
  c.turn();
  c.refuse(wire::Refusal::WRONG_VERSION);
  CHECK(c.turn().exit_code.value_or(-1) == (reason == wire::Refusal::STANDBY ? -1 : 3));
}

TEST_CASE("a drain without acknowledgements ends within four seconds of the grace", "[consumer]") {
  WelcomedCore c{1};
  c.push(1);
  REQUIRE(c.core.take(0, c.now));
  c.core.drain(c.now);
  std::vector<Time> stops;
  Actions actions = c.turn();
  for (; !actions.exit_code && c.now < std::chrono::minutes{1}; actions = c.turn()) {
    if (!actions.stop_slots.empty()) stops.push_back(c.now);
    c.now += actions.max_wait;
  }
  CHECK(stops == std::vector<Time>{milliseconds{1000}});
  CHECK(actions.exit_code == 3);
  CHECK(c.now + actions.max_wait < milliseconds{5000});
}

}  // namespace
}  // namespace drainq::consumer
