#include "tests/simulation/flow.h"

#include <utility>

#include "tests/simulation/plan.h"

namespace drainq::simulation {

std::function<void()> Flow::while_running(std::function<void()> action) {
  return [weak = weak_from_this(), action = std::move(action)] {
    if (const auto self = weak.lock(); self && !self->over_) action();
  };
}

void Flow::call(const wire::StepCall& call, Then then) {
  const auto answer = std::make_shared<wire::StepAnswer>();
  const auto hear = while_running([this, answer, then = std::move(then)] {
    const wire::Refusal& refusal = answer->refusal();
    require(refusal.reason() != wire::Refusal::INVALID ||
                refusal.message().find("is being deleted") != std::string::npos,
            "a good step is refused: {}", refusal.message());
    answer->has_refusal() || answer->suspend() ? give_up() : then(*answer);
  });
  const auto reply = [&world = host_.world, answer, hear](wire::StepAnswer given) {
    *answer = std::move(given);
    world.after(0ms, hear);
  };
  host_.steps.call(host_.slot, call, {reply}, host_.world.now());
  host_.wake();
}

void Flow::go_on() {
  if (next_ == calls_.size()) return host_.end(true);
  do {
    begin(calls_[next_++]);
  } while (next_ < calls_.size() && !calls_[next_].beside().empty());
}

void Flow::step_ended() {
  if (--open_ == 0) go_on();
}

void Flow::give_up() {
  over_ = true;
  host_.end(false);
}

void Flow::begin(wire::StepCall call) {
  ++open_;
  if (call.step().kind() == wire::Step::CHILDREN) call.mutable_step()->set_batch(children_);
  this->call(call, [this, call](const wire::StepAnswer& answer) {
    const wire::Step& step = answer.step();
    host_.world.trace("job {} under lease {} is told that {} is {}", job_, lease_,
                      call.step().name(), wire::Step::Status_Name(step.status()));
    host_.model.step_was_told(job_, lease_, call.step(), answer);
    if (call.step().kind() == wire::Step::SUBMIT) children_ = step.batch();
    if (step.status() != wire::Step::RUNNING) return step_ended();
    if (call.step().kind() == wire::Step::SUBMIT) return submit(call, children_, 0);
    const Time takes = host_.world.chance(60) ? 0ms : host_.world.between(1ms, 120ms);
    host_.world.after(takes, while_running([this, call] { work(call); }));
  });
}

void Flow::work(wire::StepCall call) {
  const bool fails = host_.world.chance(12);
  call.set_action(wire::StepCall::STORE);
  call.mutable_step()->set_status(fails ? wire::Step::FAILED : wire::Step::DONE);
  call.mutable_step()->set_result(
      fmt::format("{} {} {}", Plan::undo_input, lease_, call.step().name()));
  this->call(call, [this, fails](const wire::StepAnswer&) {
    fails&& host_.world.chance(50) ? give_up() : step_ended();
  });
}

// One child in each request, so that a run may end between them.
void Flow::submit(wire::StepCall call, const std::string& batch, std::uint64_t index) {
  wire::Request request;
  wire::Submit& piece = *request.mutable_submit();
  piece.set_queue("q0");
  piece.set_batch(batch);
  piece.set_submitter(job_);
  piece.set_first_index(index);
  piece.set_last(index >= job_ % 2);
  piece.add_parts()->add_payloads(std::to_string(Plan::first_child_input + ((job_ / 2) % 2)));
  piece.mutable_parent()->set_job(job_);
  piece.mutable_parent()->set_lease(lease_);
  piece.mutable_parent()->set_step(call.step().name());
  const auto reply = std::make_shared<wire::Reply>();
  const auto hear = while_running([this, call, batch, index, reply, last = piece.last()]() mutable {
    if (reply->has_refusal()) return give_up();
    if (!last) return submit(call, batch, index + 1);
    call.set_action(wire::StepCall::DROP);
    call.mutable_step()->set_status(wire::Step::DONE);
    this->call(call, [this](const wire::StepAnswer&) { step_ended(); });
  });
  host_.client.call(request, [reply, hear](const wire::Reply& given) {
    *reply = given;
    hear();
  });
}

}  // namespace drainq::simulation
