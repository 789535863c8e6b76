#include "consumer/core/steps.h"

#include <spdlog/fmt/fmt.h>
#include <sysexits.h>

#include <algorithm>
#include <utility>

#include "common/step.h"
#include "drainq/error.h"

namespace drainq::consumer {
namespace {

constexpr Time short_sleep = std::chrono::milliseconds{500};  // It keeps the slot.
constexpr Time between_steps = std::chrono::milliseconds{50};
constexpr Time poll_interval = std::chrono::milliseconds{200};

wire::StepAnswer refused(const std::string& why,
                         wire::Refusal::Reason reason = wire::Refusal::INVALID) {
  wire::StepAnswer answer;
  answer.mutable_refusal()->set_reason(reason);
  answer.mutable_refusal()->set_message(why);
  return answer;
}

wire::StepAnswer stopped() { return refused("the job is being stopped", wire::Refusal::CONFLICT); }

wire::StepAnswer suspended() {
  wire::StepAnswer answer;
  answer.set_suspend(true);
  return answer;
}

}  // namespace

void Steps::call(std::size_t slot, wire::StepCall call, StepCaller caller, Time now) {
  if (!work_.held(slot).busy) return caller.reply(stopped());
  try {
    call.action() == wire::StepCall::BEGIN ? begin(slot, call, caller, now)
                                           : end(slot, call, caller, now);
  } catch (const UsageError& error) {
    caller.reply(refused(error.what()));
  }
}

void Steps::begin(std::size_t slot, wire::StepCall& call, StepCaller& caller, Time now) {
  const Work::Held& held = work_.held(slot);
  Run& run = runs_[slot];
  if (run.suspension) return caller.reply(suspended());
  if (held.stop != StopCause::none) return caller.reply(stopped());
  const wire::Step& step = call.step();
  check_step(step);
  const auto is_same = [&](const wire::StepCall& each) {
    return each.step().name() == step.name();
  };
  const bool tries_again = std::erase_if(run.failures, is_same) > 0;
  if (!run.used.insert(step.name()).second && !tries_again) {
    throw UsageError{fmt::format(
        "{} is used twice in one run. Steps are found by name, so in a loop number them: page-$n",
        describe_step(step.name()))};
  }
  run.final_status.reset();

  const auto goes_on_from = [&](const wire::StepCall& failure) {
    if (tries_again || std::ranges::count(call.beside(), failure.step().name()) > 0) return false;
    if (failure.action() == wire::StepCall::STORE) reports_.add_step(held.job, held.lease, failure);
    return true;
  };
  const bool stores_failures = std::erase_if(run.failures, goes_on_from) > 0;
  call.clear_beside();
  // The producer checks an undo before its step is taken.
  const bool is_new = !held.has_steps && !run.has_dropped && !stores_failures && !is_wait(step) &&
                      step.undo().empty();
  const std::string name = step.name();
  const auto open = run.open.emplace(name, Open{std::move(call), std::move(caller), now}).first;
  if (!is_new) return ask(slot, open->second);
  wire::StepAnswer answer;
  answer.mutable_step()->set_name(name);
  hear(slot, open, std::move(answer), now);
}

void Steps::end(std::size_t slot, wire::StepCall& call, StepCaller& caller, Time now) {
  Run& run = runs_[slot];
  wire::Step& outcome = *call.mutable_step();
  const auto found = run.open.find(outcome.name());
  if (call.action() != wire::StepCall::STORE) {
    if (outcome.has_exit_code()) run.final_status = outcome.exit_code();
    if (found != run.open.end()) {
      if (outcome.status() != wire::Step::DONE) {
        run.used.erase(outcome.name());
        run.has_dropped = true;
      }
      close(slot, found, now);
    }
    return caller.reply({});
  }
  if (found == run.open.end() || found->second.caller.reply ||
      found->second.call.step().kind() != wire::Step::WORK) {
    throw UsageError{describe_step(outcome.name()) +
                     " is not running, so it has no result to store"};
  }
  Open& open = found->second;
  open.call.mutable_step()->MergeFrom(outcome);
  open.call.set_action(wire::StepCall::STORE);
  open.call.set_took_ms(duration_cast<std::chrono::milliseconds>(now - open.began).count());
  open.caller = std::move(caller);
  try {
    check_step(open.call.step());
  } catch (const UsageError& error) {
    // Its work is done, so a run that goes on must not do it again.
    wire::Step& failure = *run.failures.emplace_back(open.call).mutable_step();
    failure.set_status(wire::Step::FAILED);
    failure.set_error(error.what());
    failure.set_exit_code(EX_DATAERR);
    failure.clear_result();
    return hear(slot, found, refused(error.what()), now);
  }
  if (outcome.status() != wire::Step::FAILED) return ask(slot, open);
  run.failures.push_back(open.call);
  hear(slot, found, {}, now);
}

void Steps::ask(std::size_t slot, Open& open) {
  const Work::Held& held = work_.held(slot);
  Run& run = runs_.at(slot);
  if (open.call.has_ahead_from() && run.ahead_from && held.has_steps) {
    open.call.set_ahead_from(*run.ahead_from);
    run.ahead_from.reset();  // One page at a time.
  } else {
    open.call.clear_ahead_from();
  }
  open.report = reports_.add_step(held.job, held.lease, open.call);
  open.ask_at = never;
  asked_.emplace(open.report, std::pair{slot, run.open.find(open.call.step().name())});
  wants_turn_ = true;
}

void Steps::receive(wire::Acknowledgement& message, Time now) {
  const auto pass_on = [&](std::uint64_t report, wire::StepAnswer answer) {
    const auto asked = asked_.extract(report);
    if (asked) hear(asked.mapped().first, asked.mapped().second, std::move(answer), now);
  };
  for (wire::StepAnswer& answer : *message.mutable_answers()) {
    const std::uint64_t report = answer.number();
    pass_on(report, std::move(answer));
  }
  for (auto left = asked_.lower_bound(message.first_number());
       left != asked_.end() && left->first - message.first_number() < message.count();
       left = asked_.lower_bound(message.first_number())) {
    pass_on(left->first, refused("the producer does not know steps: upgrade it"));
  }
}

void Steps::hear(std::size_t slot, Opens::iterator open, wire::StepAnswer answer, Time now) {
  Run& run = runs_.at(slot);
  auto& [name, step] = *open;
  step.report = 0;
  if (step.call.has_ahead_from()) {
    if (answer.again()) run.ahead_from = step.call.ahead_from();
    if (answer.ahead_end() != 0) run.ahead_from = answer.ahead_end();
  }
  if (answer.again()) return ask(slot, step);
  step.call.clear_ahead_from();

  const bool began = step.call.action() == wire::StepCall::BEGIN && !answer.has_refusal();
  if (began && answer.step().status() == wire::Step::WAITING) {
    const auto longest = static_cast<std::uint64_t>(limits::duration.count());
    step.due = now + std::chrono::milliseconds{std::min(answer.wait_ms(), longest)};
    const bool sleeps = step.call.step().kind() == wire::Step::SLEEP;
    step.ask_at = sleeps ? step.due : std::min(step.due, now + poll_interval);
    if (!step.waiting && !step.call.alone()) run.quiet_from = now + between_steps;
    step.waiting = std::move(answer);
    waiting_.insert(slot);
    return;
  }
  const auto reply = std::exchange(step.caller.reply, {});
  if (began && answer.step().status() == wire::Step::RUNNING) {
    const Work::Held& held = work_.held(slot);
    answer.set_key(step_key(held.job, held.submitted_at, name, answer.generation()));
    if (step.call.step().kind() == wire::Step::SUBMIT && answer.step().batch().empty()) {
      answer.mutable_step()->set_batch("step-" + answer.key());
    }
    step.began = now;
  } else {
    if (answer.has_refusal()) run.used.erase(name);
    if (began && answer.step().status() == wire::Step::FAILED) run.failures.push_back(step.call);
    close(slot, open, now);
  }
  reply(std::move(answer));
}

void Steps::close(std::size_t slot, Opens::iterator open, Time now) {
  Run& run = runs_.at(slot);
  asked_.erase(open->second.report);
  run.open.erase(open);
  if (run.open.empty()) return;
  run.quiet_from = now + between_steps;
  wants_turn_ = wants_turn_ || waiting_.contains(slot);
}

void Steps::advance(Time now, bool draining) {
  deadline_ = never;
  std::erase_if(waiting_, [&](std::size_t slot) {
    deadline_ = std::min(deadline_, advance(slot, now, draining));
    return std::ranges::none_of(runs_.at(slot).open,
                                [](const auto& each) { return each.second.waiting.has_value(); });
  });
  wants_turn_ = false;
}

// Returns when to look at the slot again.
Time Steps::advance(std::size_t slot, Time now, bool draining) {
  Run& run = runs_.at(slot);
  Time next = never;
  bool stays = run.open.empty() || work_.held(slot).stop != StopCause::none;
  for (auto& [name, open] : run.open) {
    if (open.ask_at <= now) ask(slot, open);
    next = std::min(next, open.ask_at);
    stays =
        stays || !open.waiting ||
        (open.call.step().kind() == wire::Step::SLEEP && open.due < now + short_sleep && !draining);
  }
  if (stays) return next;
  const auto& is_busy = run.open.begin()->second.caller.is_busy;
  if (now >= run.quiet_from && is_busy && is_busy()) run.quiet_from = now + between_steps;
  if (now < run.quiet_from) return std::min(next, run.quiet_from);
  for (const auto& [name, open] : run.open) asked_.erase(open.report);
  suspend(run);
  return never;
}

void Steps::suspend(Run& run) {
  wire::Suspension& waits = run.suspension.emplace();
  waits.set_due(INT64_MAX);
  waits.set_events(UINT64_MAX);
  for (const auto& [name, open] : std::exchange(run.open, {})) {
    const wire::Step& wait = open.waiting->step();
    waits.set_due(std::min(waits.due(), wait.due()));
    if (wait.kind() != wire::Step::SLEEP) {
      waits.set_events(std::min(waits.events(), open.waiting->events()));
      wait.kind() == wire::Step::SIGNAL ? waits.set_for_signal(true) : waits.set_for_children(true);
    }
    if (std::cmp_less(waits.steps_size(), limits::shown_waits)) waits.add_steps(name);
    open.caller.reply(suspended());
  }
}

std::optional<int> Steps::final_status(std::size_t slot) const {
  const auto run = runs_.find(slot);
  return run != runs_.end() ? run->second.final_status : std::nullopt;
}

// A run that was told to suspend has not come to its end, whatever its handler says.
void Steps::finish(std::size_t slot, wire::Run& run) {
  if (runs_.empty()) return;
  const auto found = runs_.extract(slot);
  if (!found) return;
  waiting_.erase(slot);
  for (const auto& [name, open] : found.mapped().open) {
    asked_.erase(open.report);
    if (open.caller.reply) open.caller.reply(stopped());
  }
  if (!found.mapped().suspension) return;
  run = ended(wire::Run::SUSPENDED);
  *run.mutable_suspension() = *found.mapped().suspension;
}

}  // namespace drainq::consumer
