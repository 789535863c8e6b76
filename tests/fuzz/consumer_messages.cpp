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

wire::ToConsumer good_to_consumer(unsigned kind, unsigned n, std::uint64_t handshake) {
  wire::ToConsumer message;
  message.set_version(wire::VERSION_CURRENT);
  message.set_handshake(handshake);
  if (kind == 0) {
    message.mutable_welcome()->set_consumer_timeout_ms(100 * n);
  } else if (kind == 1) {
    wire::Lease& lease = *message.mutable_push()->add_leases();
    lease.set_token(n % 4);
    lease.set_queue(n < 128 ? "q" : "r");
    lease.set_first_job(1);
    lease.set_job_timeout_ms(n / 4 % 8);
    for (unsigned left = 1 + (n / 32 % 4); left > 0; --left) lease.add_payloads("payload");
  } else if (kind == 2) {
    wire::LeasedJobs& stop = *message.mutable_stop()->add_leases();
    stop.set_lease(n % 4);
    stop.add_jobs(n / 4 % 4);
  } else {
    message.mutable_heartbeat()->set_coming_bytes(n);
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
  wire::Acknowledgement owed;
  owed.set_version(wire::VERSION_CURRENT);
  bool exited = false;

  const auto turn = [&] {
    const consumer::Actions actions = core.turn(now, 0);
    for (const auto& message : actions.to_jobs) handshake = message.handshake();
    for (const auto& message : actions.to_results) {
      owed.set_first_number(message->first_number());
      owed.set_count(message->reports_size());
    }
    for (const std::size_t slot : actions.stop_slots) expect(busy.at(slot), "its slot is busy");
    expect(actions.patience >= consumer::Time{0}, "the patience is not negative");
    exited = actions.exit_code.has_value();
    return actions.patience;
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
      auto message = good_to_consumer(step, n, handshake);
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
      run.set_end(n < 128 ? wire::Run::SUCCEEDED : wire::Run::INTERRUPTED);
      core.finish(slot, now, std::move(run));
    } else if (step == 9) {
      core.checkpoint(slot, "checkpoint");
      core.progress(slot, "progress");
    } else if (step == 10) {
      core.set_ready(slot, n / 2 % 2, n < 128);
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
