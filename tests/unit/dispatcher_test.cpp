#include <drainq/client.pb.h>
#include <drainq/consumer.pb.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

#include "producer/core/core.h"
#include "tests/support/catch.h"
#include "tests/support/fake_disk.h"

namespace drainq::producer {

TEST_CASE("a burst of tiny jobs wakes few consumers, and all of them once it is handed back",
          "[dispatch]") {
  const test::FakeDisk disk;
  ClockReading now{{}, 1'800'000'000'000};
  Core core{{}, disk.opener(), now};

  // Returns how many jobs each consumer gets in that turn.
  const auto send = [&](Channel channel, const Route& route, auto message) {
    message.set_version(wire::VERSION_CURRENT);
    const std::string bytes = message.SerializeAsString();
    const Incoming arrived{channel, route, bytes};
    std::map<Route, int> pushed;
    for (const Outgoing& sent : core.turn(now, {&arrived, 1})) {
      wire::ToConsumer told;
      if (sent.channel == Channel::jobs) REQUIRE(told.ParseFromString(sent.bytes));
      for (const auto& lease : told.push().leases()) pushed[sent.route] += lease.payloads_size();
    }
    return pushed;
  };
  const auto hello = [&](int consumer, std::uint64_t handshake, std::uint64_t credit) {
    wire::FromConsumer message;
    message.set_session(consumer);
    message.set_handshake(handshake);
    wire::Hello& body = *message.mutable_hello();
    body.add_queues("q");
    body.set_slots(1);
    body.mutable_credit()->set_slots(1);
    body.mutable_credit()->set_jobs(credit);
    body.mutable_credit()->set_bytes(1'000'000);
    return send(Channel::jobs, std::to_string(consumer), message);
  };
  const auto submit = [&](int jobs) {
    wire::Request request;
    wire::Submit& body = *request.mutable_submit();
    body.set_queue("q");
    body.set_batch("batch");
    body.set_submitter(1);
    wire::Submit::Part& part = *body.add_parts();
    for (int job = 0; job < jobs; ++job) part.add_payloads("x");
    return send(Channel::clients, "client", request);
  };
  const auto connect_ten = [&](std::uint64_t credit) {
    for (int consumer = 1; consumer <= 10; ++consumer) hello(consumer, 1, credit);
  };

  SECTION("a few jobs are spread") {
    connect_ten(5000);
    CHECK(submit(50).size() == 10);
  }
  SECTION("slower jobs are spread") {
    connect_ten(20);
    CHECK(submit(2000).size() == 10);
  }
  SECTION("a burst") {
    connect_ten(5000);
    REQUIRE((submit(2000) == std::map<Route, int>{{"1", 1000}, {"2", 1000}}));
    now.uptime += limits::prefetch_age;
    const auto again = hello(1, 2, 0);  // It lacks the jobs, and so hands them back.
    for (int idle = 3; idle <= 10; ++idle) CHECK(again.contains(std::to_string(idle)));
  }
}

}  // namespace drainq::producer
