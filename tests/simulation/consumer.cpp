#include "tests/simulation/consumer.h"

#include <algorithm>

#include "common/exit_code.h"
#include "common/limits.h"
#include "tests/simulation/describe.h"

namespace drainq::simulation {

Consumer::Consumer(World& world, const Plan& plan, Network& network, Client& client,
                   Observer& model, const consumer::CoreOptions& options,
                   std::function<void()> on_exit)
    : world_(world),
      plan_(plan),
      client_(client),
      model_(model),
      options_(options),
      on_exit_(std::move(on_exit)),
      core_(options, world.now()),
      alarm_(world, [this] { wake(); }),
      jobs_(network, options.name + ".jobs", Channel::jobs, [this] { alarm_.ring_in(0ms); }),
      results_(network, options.name + ".results", Channel::results,
               [this] { alarm_.ring_in(0ms); }),
      slots_(options.slots) {
  if (world_.chance(30)) {
    jobs_.sender = results_.sender = std::make_shared<producer::Principal>(producer::Principal{
        .label = name(), .rights = {producer::Rights::Role::consumer, options.queues}});
  }
  world_.trace("{} starts with {} slots", name(), options.slots);
  alarm_.ring_in(0ms);
}

void Consumer::drain() {
  if (!alive_) return;
  world_.trace("FAULT {} gets SIGTERM, with a grace of {}", name(), options_.grace->count());
  signalled_ = true;
  alarm_.ring_in(0ms);
}

void Consumer::kill() {
  if (!alive_) return;
  world_.trace("FAULT {} is killed", name());
  leave();
}

void Consumer::freeze(Time until) {
  world_.trace("FAULT {} is frozen until {}", name(), until.count());
  alarm_.freeze_until(until);
}

std::vector<JobId> Consumer::running() const {
  std::vector<JobId> jobs;
  for (const auto& run : slots_) {
    if (run) jobs.push_back(run->job);
  }
  return jobs;
}

// The core gets no turn that it has not asked for, so a missing wake-up shows.
void Consumer::wake() {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) advance(slot);
  if (!alive_) return;
  read_sockets();
  if (signalled_ && !core_.draining()) {
    core_.drain(world_.now());
    grace_end_ = world_.now() + *options_.grace;
    next_turn_ = world_.now();
  }
  if (core_.wants_turn() || world_.now() >= next_turn_) turn();
  if (!alive_) return;

  Time next = core_.wants_turn() ? world_.now() : next_turn_;
  for (const auto& run : slots_) {
    if (run) next = std::min({next, run->ends_at, run->checkpoint_at});
  }
  alarm_.ring_in(next - world_.now());
}

void Consumer::read_sockets() {
  const Time now = world_.now();
  for (const Channel channel : {Channel::jobs, Channel::results}) {
    for (const Socket::Event event : std::exchange(socket(channel).events, {})) {
      next_turn_ = now;
      if (event == Socket::Event::connected) {
        core_.connected(channel, now);
      } else {
        core_.disconnected(channel);
      }
    }
  }
  for (const std::string& bytes : std::exchange(jobs_.inbox, {})) {
    next_turn_ = now;
    core_.receive(parsed<wire::ToConsumer>(bytes), now);
  }
  for (const std::string& bytes : std::exchange(results_.inbox, {})) {
    next_turn_ = now;
    core_.receive(parsed<wire::Acknowledgement>(bytes), now);
  }
}

void Consumer::turn() {
  consumer::Actions actions = core_.turn(world_.now(), world_.unix_ms());
  next_turn_ = world_.now() + std::chrono::ceil<Time>(actions.max_wait);
  if (actions.rebuild.jobs) jobs_.rebuild();
  if (actions.rebuild.results) results_.rebuild();
  for (const auto& message : actions.to_jobs) jobs_.send(message.SerializeAsString());
  for (const auto& message : actions.to_results) results_.send(message->SerializeAsString());
  for (consumer::FetchedPage& page : actions.pages) store_page(page);
  for (const std::size_t slot : actions.stop_slots) {
    if (slots_.at(slot)) ask_to_stop(*slots_[slot]);
  }
  for (std::size_t slot = 0; slot < slots_.size() && actions.wake_workers > 0; ++slot) {
    if (slots_[slot] || parked_.contains(slot)) continue;
    --actions.wake_workers;
    start(slot);
  }
  if (actions.exit_code) {
    world_.trace("{} exits with {}", name(), *actions.exit_code);
    check_exit(*actions.exit_code);
    leave();
  }
}

void Consumer::start(std::size_t slot) {
  const auto job = core_.take(slot, world_.now());
  if (!job) return;
  world_.trace("{} starts job {} under lease {}", name(), job->id, raw(job->lease));
  require(!draining(), "{} starts job {} while it drains", name(), job->id);
  if (job->labels->with_results()) {
    parked_[slot] = *job;
  } else {
    launch(slot, *job);
  }
}

void Consumer::store_page(consumer::FetchedPage& fetched) {
  auto& [slot, page] = fetched;
  parked_.at(slot).results_file += page.lines();
  // Then its prerequisites have the time to run again between two pages.
  if (page.has_next() && plan_.focus == Plan::Focus::graph && world_.chance(20)) {
    jobs_.stall(world_.now() + world_.between(0ms, 400ms));
  }
  if (page.has_next()) return;
  const consumer::Job job = parked_.extract(slot).mapped();
  if (page.has_give_up()) {
    model_.run_got_no_results(job.id, page.give_up().end());
    return core_.finish(slot, world_.now(), std::move(*page.mutable_give_up()));
  }
  model_.run_got_results(job.id, job.results_file);
  launch(slot, job);
}

void Consumer::launch(std::size_t slot, const consumer::Job& job) {
  model_.run_started(job.id, raw(job.lease), job.payload);

  const Input& input = plan_.input(job.payload);
  Run run{.job = job.id, .lease = raw(job.lease), .input = &input};
  run.end = job.attempt <= input.failures ? wire::Run::FAILED : wire::Run::SUCCEEDED;
  if (broken_ && world_.now() < plan_.broken_until) run.end = wire::Run::FAILED;
  if (input.kind == Input::Kind::hopeless) run.end = wire::Run::FAILED_FOR_GOOD;
  if (input.snoozes && !model_.has_snoozed(job.id)) run.end = wire::Run::SNOOZED;
  if (input.kind != Input::Kind::hanging && input.kind != Input::Kind::endless) {
    run.ends_at = world_.now() + input.work;
  }
  if (input.checkpoints > 0) run.checkpoint_at = world_.now() + world_.between(0ms, input.work);
  slots_[slot] = run;
  if (!input.flow.empty()) begin_flow(slot, job);
}

// The rest of the run follows its steps.
void Consumer::begin_flow(std::size_t slot, const consumer::Job& job) {
  Run& run = *slots_[slot];
  const bool ends = std::exchange(run.ends_at, Time::max()) != Time::max();
  const auto wake = [this] { alarm_.ring_in(0ms); };
  const auto end = [this, &run, ends, wake](bool complete) {
    if (run.end == wire::Run::INTERRUPTED) return;
    if (!complete) run.end = wire::Run::FAILED;
    if (!complete || ends) run.ends_at = world_.now() + (complete ? run.input->work : 0ms);
    wake();
  };
  run.flow = std::make_shared<Flow>(
      Flow::Host{world_, client_, model_, core_.steps(), slot, wake, end}, job, run.input->flow);
  run.flow->go_on();
}

void Consumer::advance(std::size_t slot) {
  if (!slots_[slot]) return;
  Run& run = *slots_[slot];
  const Time now = world_.now();
  if (now >= run.checkpoint_at) {
    ++run.checkpoints;
    run.checkpoint_at = run.checkpoints < run.input->checkpoints
                            ? now + world_.between(1ms, run.input->work + 1ms)
                            : Time::max();
    model_.run_checkpointed(run.job, run.lease, run.checkpoints);
    core_.work().checkpoint(slot, signature(run.job, run.lease, run.checkpoints));
    core_.work().progress(slot, "some");
  }
  if (now < run.ends_at) return;
  if (run.input->kind == Input::Kind::poison && run.end != wire::Run::INTERRUPTED) {
    kill();
    return;
  }
  world_.trace("{} ends job {}: {}", name(), run.job, wire::Run::End_Name(run.end));
  wire::Run outcome;
  outcome.set_end(run.end);
  if (run.end == wire::Run::SUCCEEDED) outcome.set_output(signature(run.job, run.lease));
  if (run.end == wire::Run::FAILED) {
    outcome.set_error(run.job % 2 == 0 ? "a fault" : "no luck");
    core_.work().note_stderr(slot, outcome.error());
  }
  if (run.end == wire::Run::SNOOZED) {
    outcome.set_snooze_ms(run.input->snooze.count());
    outcome.set_snooze_scope(run.input->snoozes.value());
  }
  model_.run_ended(run.job, run.lease, run.end);
  finished_.emplace_back(run.job, run.lease);
  const bool failed = run.end == wire::Run::FAILED;
  slots_[slot].reset();
  if (failed && world_.chance(30)) restart_handler();
  core_.finish(slot, now, std::move(outcome));
  start(slot);
}

// As when a persistent process dies: for a while one queue's handler can have fewer jobs.
void Consumer::restart_handler() {
  const auto queue = world_.between<std::size_t>(0, options_.queues.size() - 1);
  core_.set_capacity(queue, world_.between<std::size_t>(0, slots_.size() - 1));
  world_.after(world_.between(1ms, 200ms), [this, queue] {
    core_.set_capacity(queue, slots_.size());
    alarm_.ring_in(0ms);
  });
}

// A handler takes a while to stop, and may finish first. In a harsh drain it may never stop.
void Consumer::ask_to_stop(Run& run) {
  const bool grace_is_over = world_.now() >= grace_end_;
  model_.run_asked_to_stop(run.job, run.lease, grace_is_over);
  if (!plan_.gentle && grace_is_over && world_.chance(10)) return;
  const Time stops_at = world_.now() + world_.between(0ms, 100ms);
  if (stops_at >= run.ends_at) return;
  run.ends_at = stops_at;
  run.end = wire::Run::INTERRUPTED;
}

void Consumer::check_exit(int code) {
  require(world_.now() <= std::max(grace_end_ + limits::drain_tail, alarm_.frozen_until()),
          "{} exits past its deadline", name());
  require(draining(), "{} exits although nobody stopped it", name());
  if (code == exit_code::unavailable) {
    require(!plan_.gentle, "{} exits with 3 although it could reach the producer", name());
    return;
  }
  require(code == exit_code::done || world_.now() >= grace_end_,
          "{} exits with {} within its grace", name(), code);
  for (const auto& [job, lease] : finished_) model_.report_taken_as_stored(job, lease);
  said_goodbye_ = core_.in_touch();
  if (!said_goodbye_) model_.excuse_crashes();
}

void Consumer::leave() {
  alive_ = false;
  for (auto& run : slots_) {
    if (run) model_.run_ended(run->job, run->lease, wire::Run::LOST);
    run.reset();
  }
  jobs_.close();
  results_.close();
  on_exit_();
}

}  // namespace drainq::simulation
