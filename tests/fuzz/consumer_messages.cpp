#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "common/limits.h"
#include "consumer/core/core.h"
#include "tests/fuzz/targets.h"

namespace drainq::fuzz {
namespace {

constexpr std::array kinds_to_consumer{wire::ToConsumer::kWelcome,    wire::ToConsumer::kPush,
                                       wire::ToConsumer::kStop,       wire::ToConsumer::kHeartbeat,
                                       wire::ToConsumer::kTail,       wire::ToConsumer::kResults,
                                       wire::ToConsumer::kHelloAgain, wire::ToConsumer::kRefusal};

// `kind` chooses it, and `n` varies it. A kind that has no case here fails the build.
wire::ToConsumer good_to_consumer(wire::ToConsumer::BodyCase kind, unsigned n,
                                  std::uint64_t handshake, const wire::FetchResults& asked) {
  wire::ToConsumer message;
  message.set_version(wire::VERSION_CURRENT);
  message.set_handshake(handshake);
  switch (kind) {
    case wire::ToConsumer::kWelcome:
      message.mutable_welcome()->set_consumer_timeout_ms(100 * n);
      break;
    case wire::ToConsumer::kPush: {
      wire::Lease& lease = *message.mutable_push()->add_leases();
      lease.set_token(n % 4);
      lease.set_queue(n < 128 ? "q" : "r");
      lease.set_first_job(1);
      lease.set_job_timeout_ms(n / 4 % 4);
      lease.set_with_results(n / 16 % 2 == 1);
      for (unsigned left = 1 + (n / 32 % 4); left > 0; --left) lease.add_payloads("payload");
      break;
    }
    case wire::ToConsumer::kStop: {
      wire::LeasedJobs& stop = *message.mutable_stop()->add_leases();
      stop.set_lease(n % 4);
      stop.add_jobs(n / 4 % 4);
      break;
    }
    case wire::ToConsumer::kHeartbeat:
      message.mutable_heartbeat()->set_coming_bytes(n);
      break;
    case wire::ToConsumer::kTail:
      message.mutable_tail()->set_lease(n % 4);
      message.mutable_tail()->set_job(n / 4 % 4);
      message.mutable_tail()->set_offset(n / 16 % 8);
      message.mutable_tail()->set_wait(n >= 128);
      break;
    case wire::ToConsumer::kResults: {
      wire::FetchedResults& results = *message.mutable_results();
      *results.mutable_asked() = asked;
      results.set_lines("{}\n");
      if (n % 3 == 1) results.mutable_next()->set_cursor(n);
      if (n % 3 == 2) results.mutable_give_up()->set_end(wire::Run::FAILED_FOR_GOOD);
      break;
    }
    case wire::ToConsumer::kHelloAgain:
      message.mutable_hello_again();
      break;
    case wire::ToConsumer::kRefusal:
      message.mutable_refusal()->set_reason(
          static_cast<wire::Refusal::Reason>(n % wire::Refusal::Reason_ARRAYSIZE));
      break;
    case wire::ToConsumer::BODY_NOT_SET:
      break;
  }
  return message;
}

template <class Message>
bool apply_patch(Message& message, Script& script) {
  return message.MergeFromString(std::string{script.patch()});
}

}  // namespace

// Whatever arrives, the core throws nothing, stops only busy slots, and drains in time.
void consumer_messages(std::string_view input) {
  using std::chrono::milliseconds;
  constexpr milliseconds grace{100};
  consumer::Time now{};
  consumer::Core core({.session = SessionId{1}, .queues = {"q", "r"}, .slots = 2, .grace = grace},
                      now);
  std::array<bool, 2> busy{};
  std::uint64_t handshake = 0;
  wire::FetchResults asked;
  wire::Acknowledgement owed;
  owed.set_version(wire::VERSION_CURRENT);
  bool exited = false;

  const auto turn = [&] {
    const consumer::Actions actions = core.turn(now, 0);
    for (const auto& message : actions.to_jobs) {
      handshake = message.handshake();
      if (message.has_fetch_results()) asked = message.fetch_results();
    }
    for (const auto& message : actions.to_results) {
      owed.set_first_number(message->first_number());
      owed.set_count(message->reports_size());
    }
    for (const std::size_t slot : actions.stop_slots) expect(busy.at(slot), "its slot is busy");
    expect(actions.max_wait >= consumer::Time{0}, "the wait is not negative");
    exited = actions.exit_code.has_value();
    return actions.max_wait;
  };
  core.connected(Channel::jobs, now);
  core.connected(Channel::results, now);
  turn();

  for (Script script(input); !script.over() && !exited;) {
    const unsigned step = script.byte() % 16;
    const unsigned n = script.byte();
    const std::size_t slot = n % 2;
    const Channel channel = n % 2 == 0 ? Channel::jobs : Channel::results;
    if (step < 4) {
      const auto kind = kinds_to_consumer.at(script.below(kinds_to_consumer.size()));
      auto message = good_to_consumer(kind, n, handshake, asked);
      if (apply_patch(message, script)) core.receive(std::move(message), now);
    } else if (step == 4) {
      if (auto message = owed; apply_patch(message, script)) core.receive(message, now);
    } else if (step == 5) {
      core.connected(channel, now);
    } else if (step == 6) {
      core.disconnected(channel);
    } else if (step == 7) {
      busy[slot] = busy[slot] || core.take(slot, now).has_value();
    } else if (step == 8 && std::exchange(busy[slot], false)) {
      wire::Run run;
      run.set_end(script.one_of({wire::Run::SUCCEEDED, wire::Run::INTERRUPTED, wire::Run::FAILED,
                                 wire::Run::LOST, wire::Run::SNOOZED}));
      core.finish(slot, now, std::move(run));
    } else if (step == 9) {
      core.work().checkpoint(slot, "checkpoint");
      core.work().progress(slot, "progress");
      core.work().note_stderr(slot, "log\n");
    } else if (step == 10) {
      core.set_capacity(n % 2, n / 2 % 3);
    } else if (step == 11) {
      core.drain(now);
    } else {
      now += milliseconds{n * n / 16};
      turn();
    }
  }

  core.drain(now);
  const auto deadline = now + grace + limits::drain_tail;
  for (int turns = 0; turns < 10'000 && !exited && now <= deadline; ++turns) now += turn();
  expect(exited, "a drain ends by its deadline");
}

}  // namespace drainq::fuzz
