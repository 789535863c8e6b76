#include "consumer/handlers/function_steps.h"

#include <sysexits.h>

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "common/step.h"

namespace drainq::consumer {
namespace {

thread_local bool in_step = false;

wire::StepCall begin_call(std::string_view name, wire::Step::Kind kind,
                          std::optional<std::chrono::milliseconds> timeout = {}) {
  wire::StepCall call;
  call.mutable_step()->mutable_name()->assign(name);
  call.mutable_step()->set_kind(kind);
  if (in_step && is_wait(call.step())) throw nested_wait(name);
  if (timeout) call.set_timeout_ms(std::max<std::int64_t>(timeout->count(), 0));
  return call;
}

}  // namespace

wire::StepAnswer FunctionSteps::call(const wire::StepCall& call) {
  struct Awaited {
    std::mutex mutex;
    std::condition_variable_any arrived;
    std::optional<wire::StepAnswer> answer;
  };
  const auto awaited = std::make_shared<Awaited>();
  const auto reply = [awaited](wire::StepAnswer answer) {
    const std::scoped_lock lock{awaited->mutex};
    awaited->answer = std::move(answer);
    awaited->arrived.notify_one();
  };
  host_.core()->steps().call(slot_, call, {reply}, steady_time());
  std::unique_lock lock{awaited->mutex};
  if (!awaited->arrived.wait(lock, stop_token(), [&] { return awaited->answer.has_value(); })) {
    throw Error{"the job is being stopped"};
  }
  wire::StepAnswer& answer = *awaited->answer;
  if (answer.suspend()) throw Suspended{};  // NOLINT(hicpp-exception-baseclass)
  if (answer.has_refusal()) {
    // Another attempt would do the work again, and in vain.
    if (call.action() == wire::StepCall::STORE) throw PermanentFailure{answer.refusal().message()};
    throw Error{answer.refusal().message()};
  }
  if (answer.step().status() == wire::Step::TIMED_OUT) {
    throw TimedOut{describe_step(call.step().name()) + " timed out"};
  }
  return std::move(answer);
}

void FunctionSteps::drop(wire::StepCall& call, wire::Step::Status status) {
  call.set_action(wire::StepCall::DROP);
  call.mutable_step()->set_status(status);
  this->call(call);
}

std::string FunctionSteps::step(std::string_view name,
                                const std::function<std::string(std::string_view)>& work,
                                std::string_view undo_queue) {
  wire::StepCall own = begin_call(name, wire::Step::WORK);
  own.mutable_step()->mutable_undo()->assign(undo_queue);
  wire::StepAnswer answer = call(own);
  wire::Step* outcome = answer.mutable_step();
  if (outcome->status() == wire::Step::RUNNING) {
    outcome = own.mutable_step();
    try {
      const auto restore = [outer = std::exchange(in_step, true)](bool* flag) { *flag = outer; };
      const std::unique_ptr<bool, decltype(restore)> marked{&in_step, restore};
      outcome->set_result(work(answer.key()));
      outcome->set_status(wire::Step::DONE);
    } catch (const Snooze&) {
      drop(own);
      throw;
    } catch (const std::exception& error) {
      outcome->set_status(wire::Step::FAILED);
      outcome->set_error(ended(wire::Run::FAILED, error.what()).error());
      if (dynamic_cast<const PermanentFailure*>(&error) != nullptr)
        outcome->set_exit_code(EX_DATAERR);
    } catch (...) {
      drop(own);
      throw;
    }
    own.set_action(wire::StepCall::STORE);
    call(own);
  }
  if (outcome->status() == wire::Step::DONE) return std::move(*outcome->mutable_result());
  if (outcome->exit_code() == EX_DATAERR) throw PermanentFailure{outcome->error()};
  throw StepFailed{outcome->error()};
}

void FunctionSteps::sleep(std::string_view name, std::chrono::milliseconds time) {
  call(begin_call(name, wire::Step::SLEEP, time));
}

Signal FunctionSteps::wait(std::string_view name, const std::vector<std::string>& signals,
                           std::optional<std::chrono::milliseconds> timeout) {
  wire::StepCall own = begin_call(name, wire::Step::SIGNAL, timeout);
  own.mutable_step()->mutable_signals()->Add(signals.begin(), signals.end());
  const wire::StepAnswer answer = call(own);
  return {answer.step().signal(), answer.step().result()};
}

std::string FunctionSteps::children(std::string_view name,
                                    const std::function<void(const client::Parent&)>& submit) {
  wire::StepCall own = begin_call(name, wire::Step::SUBMIT);
  const wire::StepAnswer answer = call(own);
  if (answer.step().status() != wire::Step::RUNNING) return answer.step().batch();
  try {
    submit({id(), lease(), std::string{name}, answer.step().batch()});
  } catch (...) {
    drop(own);
    throw;
  }
  drop(own, wire::Step::DONE);
  return answer.step().batch();
}

void FunctionSteps::wait_for(std::string_view name, std::string_view batch,
                             std::optional<std::chrono::milliseconds> timeout) {
  wire::StepCall own = begin_call(name, wire::Step::CHILDREN, timeout);
  own.mutable_step()->mutable_batch()->assign(batch);
  call(own);
}

}  // namespace drainq::consumer
