#include "tests/simulation/faults.h"

#include <algorithm>
#include <array>
#include <vector>

namespace drainq::simulation {
namespace {

// With the time to reconnect, a reset connection is back within 1.5 s.
constexpr Time longest_gentle_episode = 1400ms;
constexpr Time short_episode = 250ms;
// Long enough for every session to be welcomed again after a failed store.
constexpr Time recovery = 850ms;

}  // namespace

Faults::Faults(Cluster& cluster) : cluster_(cluster), world_(cluster.world) {
  const Plan& plan = cluster.plan;
  Time begin = world_.between(0ms, plan.span);
  for (int episodes = world_.between(1, 3); episodes > 0; --episodes) {
    const Time longest = plan.gentle ? longest_gentle_episode : plan.consumer_timeout + 3s;
    const bool is_short = world_.chance(plan.gentle || plan.mixed ? 75 : 55);
    Time length = world_.between(5ms, is_short ? short_episode : longest);
    if (plan.gentle && world_.chance(3)) {
      length = plan.consumer_timeout - 1s;
      world_.at(begin, [this, end = begin + length] {
        world_.calm_from = end + recovery;
        cluster_.producer.crash(end);
      });
    } else {
      for (int faults = world_.between(1, 4); faults > 0; --faults) {
        const Time start = begin + world_.between(0ms, world_.chance(50) ? 5ms : length);
        const Time until =
            world_.chance(60) ? begin + length : world_.between(start, begin + length);
        world_.at(start, [this, until] { strike(until); });
      }
    }
    healed_at_ = begin + length;
    begin = healed_at_ + world_.between(100ms, 300ms);
    if (plan.gentle && length > short_episode) begin += recovery;
  }
  if (plan.mixed && world_.chance(plan.focus == Plan::Focus::schedules ? 90 : 35)) plan_bad_disk();
}

// The store fails again and again while the users are at work.
void Faults::plan_bad_disk() {
  for (int left = world_.between(1, 5); left > 0; --left) {
    const Time start = world_.between(0ms, cluster_.plan.span);
    const Time until = start + short_episode;
    healed_at_ = std::max(healed_at_, until);
    world_.at(start,
              [this, until] { cluster_.producer.set_trap(Producer::Trap::disk_fails, until); });
  }
}

void Faults::strike(Time until) {
  if (cluster_.plan.mixed && world_.chance(35)) return disturb_producer(until);
  const int kind = world_.between(0, 99);
  if (kind < 12 && !cluster_.plan.gentle) {
    kill_consumer();
    return;
  }
  world_.calm_from = std::max(world_.calm_from, until + recovery);
  if (kind < 50) {
    disturb_socket(any_consumer(), until);
  } else if (kind < 57) {
    Consumer& cut_off = any_consumer();
    cut_off.socket(Channel::jobs).stall(until);
    cut_off.socket(Channel::results).stall(until);
  } else if (kind < 63) {
    any_consumer().freeze(until);
  } else if (kind < 78) {
    Consumer& leaving = any_consumer();
    leaving.drain();
    if (world_.chance(30)) disturb_socket(leaving, until);
  } else if (kind < 81) {
    step_wall_clock();
  } else {
    disturb_producer(until);
  }
}

void Faults::disturb_socket(Consumer& victim, Time until) {
  const Channel channel = world_.chance(55) ? Channel::jobs : Channel::results;
  Socket& socket = world_.chance(15) ? cluster_.client.socket() : victim.socket(channel);
  const int kind = world_.between(0, 9);
  if (kind < 2) {
    socket.reset(until);
  } else if (kind < 6) {
    socket.reset_in_traffic(until);
  } else if (kind < 8) {
    socket.stall(until);
  } else {
    // Whatever has piled up is lost, or arrives late and stale.
    socket.stall(until);
    world_.at(until, [this, &socket] { socket.reset(world_.now()); });
  }
}

void Faults::disturb_producer(Time until) {
  using Trap = Producer::Trap;
  constexpr std::array traps{Trap::crash_during, Trap::crash_after, Trap::disk_fails,
                             Trap::outcome_hidden};
  const int kind = world_.between(0, 11);
  if (kind >= 10) {
    cluster_.producer.fill_disk(until);
  } else if (kind == 0) {
    cluster_.producer.stop(until);
  } else if (kind == 1) {
    cluster_.producer.crash(until);
  } else if (kind == 2) {
    cluster_.producer.freeze(until);
  } else {
    cluster_.producer.set_trap(world_.pick(traps), until);
  }
}

void Faults::step_wall_clock() {
  // A job for a time of day rightly waits an hour for a clock that is an hour behind.
  const bool may_lag = std::ranges::none_of(
      cluster_.plan.inputs, [](const Input& input) { return input.options.has_at(); });
  const Time step = (may_lag || world_.wall_offset > 0s) && world_.chance(60) ? -3600s : 3600s;
  world_.trace("FAULT the wall clock steps by {}", step.count());
  world_.wall_offset += step;

  cluster_.model.wall_clock_stepped();
}

// If nothing else goes wrong, its jobs are taken from it within 2 s.
void Faults::kill_consumer() {
  Consumer& victim = any_consumer();
  const Time killed = world_.now();
  const std::vector<JobId> jobs = victim.running();
  const bool watched = victim.in_touch() && !jobs.empty();
  victim.kill();
  if (!watched || cluster_.plan.mixed) return;
  world_.after(2s - (2 * cluster_.plan.latency), [this, &victim, killed, job = jobs.front()] {
    if (world_.calm_from > killed) return;
    wire::Request request;
    request.mutable_show()->set_id(job);
    cluster_.client.call(request, [this, &victim, killed](const wire::Reply& reply) {
      require(world_.calm_from > killed || reply.job().consumer() != victim.name(),
              "{} still holds job {} 2 s after its death", victim.name(), reply.job().id());
    });
  });
}

Consumer& Faults::any_consumer() {
  std::vector<Consumer*> choice;
  for (const auto& each : cluster_.consumers) {
    if (each->alive()) choice.push_back(each.get());
    if (!each->running().empty()) choice.push_back(each.get());
  }
  return choice.empty() ? *cluster_.consumers.back() : *world_.pick(choice);
}

}  // namespace drainq::simulation
