#include "tests/simulation/users.h"

#include <algorithm>
#include <utility>

namespace drainq::simulation {

Users::Users(World& world, const Plan& plan, Client& client, Model& model)
    : world_(world),
      plan_(plan),
      client_(client),
      model_(model),
      submissions_(plan.batches.size()) {
  set_limits(0);
}

void Users::call(const wire::Request& request, Client::OnReply on_reply) {
  ++errands_;
  client_.call(request, [this, on_reply = std::move(on_reply)](const wire::Reply& reply) {
    require(!reply.has_refusal(), "a good request is refused: {}", reply.refusal().message());
    if (on_reply) on_reply(reply);
    --errands_;
  });
}

void Users::later(Time delay, std::function<void()> action) {
  ++errands_;
  world_.after(delay, [this, action = std::move(action)] {
    action();
    --errands_;
  });
}

// Limits come before any job, so that the model can hold every dispatch to them.
void Users::set_limits(std::size_t index) {
  if (index == plan_.queues.size()) {
    begin();
    return;
  }
  const QueuePlan& queue = plan_.queues[index];
  if (queue.concurrency == 0 && queue.rate == 0) {
    set_tenant_limits(index);
    return;
  }
  wire::Request request;
  request.mutable_configure()->set_queue(queue.name);
  request.mutable_configure()->set_concurrency(queue.concurrency);
  request.mutable_configure()->set_rate(queue.rate);
  call(request, [this, index](const wire::Reply&) { set_tenant_limits(index); });
}

void Users::set_tenant_limits(std::size_t index) {
  const QueuePlan& queue = plan_.queues[index];
  if (queue.tenant_concurrency == 0 && queue.tenant_rate == 0) return set_limits(index + 1);
  wire::Request request;
  request.mutable_configure()->set_queue(queue.name);
  request.mutable_configure()->set_each_tenant(true);
  request.mutable_configure()->set_concurrency(queue.tenant_concurrency);
  request.mutable_configure()->set_rate(queue.tenant_rate);
  call(request, [this, index](const wire::Reply&) { set_limits(index + 1); });
}

// Each version follows the confirmation of the last, but copies of earlier ones may still be about.
void Users::edit(int version, JobId job) {
  wire::Request request;
  wire::Submit& submit = *request.mutable_submit();
  submit.set_queue(edits_queue);
  submit.set_batch(fmt::format("edit{}", version));
  submit.set_submitter(1);
  submit.set_last(true);
  wire::Submit::Part& part = *submit.add_parts();
  part.add_payloads(std::to_string(version));
  part.mutable_options()->set_debounce("document");
  part.mutable_options()->set_delay_ms(world_.between(0U, 200U));
  call(request, [this, version, job](const wire::Reply& reply) {
    const JobId id = reply.submitted().id();
    require(job == 0 || (id == job && reply.submitted().duplicates() == 1),
            "edit {} is not debounced", version);
    if (version < plan_.edits)
      later(world_.between(0ms, 50ms), [this, version, id] { edit(version + 1, id); });
  });
}

void Users::begin() {
  if (plan_.edits > 0) edit(1, 0);
  if (plan_.tenants_held && world_.chance(40)) {
    later(world_.between(0ms, plan_.span),
          [this] { pause(world_.pick(plan_.queues).name, true, "1"); });
  }
  for (std::size_t batch = 0; batch < plan_.batches.size(); ++batch) {
    submissions_[batch].submitter = world_.draw() | 1U;
    later(world_.between(0ms, plan_.span / 2), [this, batch] { submit_more(batch); });
  }
  if (world_.chance(15)) {
    later(world_.between(0ms, plan_.span), [this] { pause(world_.pick(plan_.queues).name, true); });
  }
}

// What a batch names must exist. Where a group could close a cycle, it must be sealed too.
bool Users::may_begin(std::size_t batch) const {
  const bool groups = std::ranges::any_of(
      plan_.inputs, [](const Input& input) { return !input.options.group().empty(); });
  for (std::size_t earlier = 0; plan_.dependencies && earlier < batch; ++earlier) {
    if (submissions_[earlier].confirmed < (groups ? plan_.batches[earlier].size : 1)) return false;
  }
  return true;
}

// Does not wait for the last part to be confirmed. If it has been, another submitter may take over.
void Users::submit_more(std::size_t batch) {
  if (!may_begin(batch)) return later(20ms, [this, batch] { submit_more(batch); });
  const std::size_t size = plan_.batches[batch].size;
  const std::size_t from = submissions_[batch].sent;
  const std::size_t to = world_.chance(50) ? size : world_.between(from + 1, size);
  submissions_[batch].sent = to;
  if (from > 0 && submissions_[batch].unanswered == 0 && world_.chance(30)) {
    submissions_[batch].submitter = world_.draw() | 1U;
    submissions_[batch].resumed = true;
  }
  submit(batch, from, to);
  if (to < size) later(world_.between(0ms, plan_.span / 3), [this, batch] { submit_more(batch); });
}

void Users::submit(std::size_t batch, std::size_t from, std::size_t to) {
  const BatchPlan& planned = plan_.batches[batch];
  wire::Request request;
  wire::Submit& part_of_batch = *request.mutable_submit();
  part_of_batch.set_queue(planned.queue);
  part_of_batch.set_batch(planned.name);
  part_of_batch.set_submitter(submissions_[batch].submitter);
  part_of_batch.set_resume(submissions_[batch].resumed);
  part_of_batch.set_first_index(from);
  part_of_batch.set_last(to == planned.size);
  part_of_batch.set_digest(to);
  part_of_batch.set_max_failures(planned.max_failures);
  wire::Submit::Part* part = nullptr;
  for (std::size_t input = planned.first + from; input < planned.first + to; ++input) {
    wire::JobOptions options = plan_.inputs[input].options;
    for (const std::size_t other : plan_.inputs[input].after_inputs) {
      options.add_after_jobs(submissions_[plan_.inputs[other].batch].first_job);
    }
    if (part == nullptr || !options.idempotency_key().empty() ||
        part->options().SerializeAsString() != options.SerializeAsString()) {
      part = part_of_batch.add_parts();
      *part->mutable_options() = options;
    }
    part->add_payloads(std::to_string(input));
  }

  const std::size_t known = submissions_[batch].confirmed;
  ++submissions_[batch].unanswered;
  call(request, [this, batch, to, known](const wire::Reply& reply) {
    --submissions_[batch].unanswered;
    const std::size_t consumed = reply.submitted().consumed();
    require(consumed >= known, "batch {} lost confirmed inputs", plan_.batches[batch].name);
    confirmed(batch, reply.submitted());
    if (consumed < to) submit(batch, consumed, to);
  });
}

void Users::confirmed(std::size_t batch, const wire::Submitted& submitted) {
  const std::size_t before = submissions_[batch].confirmed;
  if (submitted.consumed() <= before) return;
  submissions_[batch].confirmed = submitted.consumed();
  submissions_[batch].first_job = submitted.id();
  if (submitted.batch() != plan_.batches[batch].name) return;  // Its only input was a duplicate.

  if (before == 0 && world_.chance(30)) {
    watch(batch, world_.chance(50) ? wire::Results::SUBMITTED : wire::Results::FINISHED, 0);
  }
  const auto plan = [&](wire::Select::Action action, Time within, JobId job) {
    later(world_.between(0ms, within), [this, action, batch, job] { select(action, batch, job); });
  };
  if (submitted.consumed() == plan_.batches[batch].size && has_endless_job(batch)) {
    plan(wire::Select::CANCEL, plan_.span, 0);
  } else if (world_.chance(8)) {
    const bool own_id = plan_.inputs[plan_.batches[batch].first].options.idempotency_key().empty();
    plan(wire::Select::CANCEL, plan_.span, own_id && world_.chance(50) ? submitted.id() : 0);
  }
  if (!has_endless_job(batch) && world_.chance(12)) plan(wire::Select::RETRY, 2 * plan_.span, 0);
}

void Users::watch(std::size_t batch, wire::Results::Order order, std::uint64_t cursor) {
  wire::Request request;
  request.mutable_results()->set_batch(plan_.batches[batch].name);
  request.mutable_results()->set_order(order);
  request.mutable_results()->set_cursor(cursor);
  request.mutable_results()->set_hold_ms(1000);
  call(request, [this, batch, order](const wire::Reply& reply) {
    const wire::ResultsPage& page = reply.results();
    require(order == wire::Results::FINISHED ||
                std::ranges::is_sorted(page.jobs(), {}, &wire::Job::index),
            "results are out of order");
    for (const wire::Job& job : page.jobs()) model_.saw_result(batch, job);
    if (page.complete()) {
      model_.saw_all_results(batch);
    } else {
      watch(batch, order, page.cursor());
    }
  });
}

void Users::pause(const std::string& queue, bool paused, const std::string& tenant) {
  wire::Request request;
  request.mutable_configure()->set_queue(queue);
  request.mutable_configure()->set_paused(paused);
  if (!tenant.empty()) request.mutable_configure()->set_tenant(tenant);
  call(request, [this, queue, paused, tenant](const wire::Reply& reply) {
    require((tenant.empty() ? reply.queue().paused() : reply.queue().tenants().at(0).paused()) ==
                paused,
            "queue {} ignores pause or resume", queue);
    if (paused)
      later(world_.between(0ms, plan_.span),
            [this, queue, tenant] { pause(queue, false, tenant); });
  });
}

void Users::select(wire::Select::Action action, std::size_t batch, JobId job) {
  wire::Request request;
  wire::Select& selection = *request.mutable_select();
  selection.set_action(action);
  selection.set_once(world_.draw() | 1U);
  if (job != 0) {
    selection.set_job(job);
  } else if (action == wire::Select::CANCEL && world_.chance(25)) {
    selection.set_queue(plan_.batches[batch].queue);
  } else {
    selection.set_batch(plan_.batches[batch].name);
  }
  if (action == wire::Select::RETRY && world_.chance(40)) {
    selection.add_states(wire::STATE_FAILED);
    selection.add_states(wire::STATE_CANCELLED);
  }
  step_through(request);
}

void Users::step_through(const wire::Request& request) {
  call(request, [this, next = request](const wire::Reply& reply) mutable {
    if (reply.selected().complete()) return;
    next.mutable_select()->set_cursor(reply.selected().cursor());
    next.mutable_select()->set_last_job(reply.selected().last_job());
    step_through(next);
  });
}

bool Users::has_endless_job(std::size_t batch) const {
  return std::ranges::any_of(plan_.inputs, [batch](const Input& input) {
    return input.batch == batch && input.kind == Input::Kind::endless;
  });
}

}  // namespace drainq::simulation
