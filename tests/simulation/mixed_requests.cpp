#include <algorithm>

#include "tests/simulation/mixed_users.h"

namespace drainq::simulation {

// It has no default, so that a new kind of request fails the build until it is drawn here.
void MixedUsers::draw(RequestKind kind, wire::Request& request) {
  switch (kind) {
    case wire::Request::kSubmit:
      return draw(*request.mutable_submit());
    case wire::Request::kResults:
      return draw(*request.mutable_results());
    case wire::Request::kStatus:
      return draw(*request.mutable_status());
    case wire::Request::kShow:
      return draw(*request.mutable_show());
    case wire::Request::kSignal:
      return draw(*request.mutable_signal());
    case wire::Request::kDeclare:
      return draw(*request.mutable_declare());
    case wire::Request::kSelect:
      return draw(*request.mutable_select());
    case wire::Request::kConfigure:
      return draw(*request.mutable_configure());
    case wire::Request::kBackup:
      if (world_.chance(40) && !std::exchange(backing_up_, true)) request.mutable_backup();
      return;
    case wire::Request::kReleases:
      return draw(*request.mutable_releases());
    case wire::Request::kSetSchedules:
      return draw(*request.mutable_set_schedules());
    case wire::Request::kSchedules:
      return draw(*request.mutable_schedules());
    case wire::Request::kFailures:
      request.mutable_failures()->set_limit(world_.between(0U, 2U));
      if (world_.chance(50)) request.mutable_failures()->set_queue(any_queue());
      return;
    case wire::Request::kLogs:
      request.mutable_logs()->set_id(any_job());
      return request.mutable_logs()->set_hold_ms(any_hold());
    case wire::Request::kDrain:
      return draw(*request.mutable_drain());
    case wire::Request::kDeletion:
      return draw(*request.mutable_deletion());
    case wire::Request::BODY_NOT_SET:
      return;
  }
}

const MixedUsers::Batch& MixedUsers::any_batch() {
  return world_.chance(60) ? batches_.at(focus_) : world_.pick(batches_);
}

JobId MixedUsers::any_job() {
  const JobId back = world_.between<JobId>(0, world_.chance(60) ? 3 : 20);
  return last_job_ + 1 - std::min(back, last_job_);
}

void MixedUsers::draw(wire::Submit& submit) {
  submit.set_submitter(world_.draw() | 1U);
  submit.set_queue(any_queue());
  submit.set_batch(fmt::format("b{}", batches_.size()));
  if (world_.chance(25)) submit.set_batch(fmt::format("b-{:016x}", submit.submitter()));
  const bool new_name = batches_.empty() || world_.chance(on_graph() ? 60 : 80);
  if (!new_name) {
    const Batch& earlier = any_batch();
    submit.set_batch(earlier.name);
    submit.set_resume(on_graph() || world_.chance(60));
    if (submit.resume()) {
      submit.set_queue(earlier.queue);
      submit.set_first_index(earlier.inputs);
    }
  }
  if (world_.chance(8)) submit.set_max_failures(world_.between(1U, 2U));
  draw_inputs(submit);
  if (!new_name) return;
  // The network may repeat it all the same, so it needs a key.
  submit.set_sent_once(submit.parts_size() == 1 && world_.chance(70) &&
                       !submit.parts(0).options().idempotency_key().empty());
  batches_.push_back({submit.batch(), submit.queue()});
  for (const auto& part : submit.parts()) batches_.back().inputs += part.payloads_size();
}

void MixedUsers::draw_inputs(wire::Submit& submit) {
  const std::vector<Input>& inputs = cluster_.plan.inputs;
  submit.clear_parts();
  const wire::JobOptions* last = nullptr;
  for (int left = world_.chance(55) ? 1 : world_.between(2, 6);
       left > 0 && next_input_ < inputs.size(); --left, ++next_input_) {
    const wire::JobOptions& options = inputs[next_input_].options;
    if (last == nullptr || !options.idempotency_key().empty() ||
        last->SerializeAsString() != options.SerializeAsString()) {
      draw_prerequisites(*submit.add_parts()->mutable_options() = options);
    }
    submit.mutable_parts()->rbegin()->add_payloads(std::to_string(next_input_));
    last = &options;
  }
  submit.set_last(next_input_ == inputs.size() || world_.chance(75));
}

void MixedUsers::draw_prerequisites(wire::JobOptions& options) {
  if (!cluster_.plan.dependencies || batches_.empty() || !options.debounce().empty() ||
      world_.chance(on_graph() ? 25 : 45)) {
    return;
  }
  for (int left = world_.chance(70) ? 1 : 2; left > 0; --left) {
    world_.chance(40) ? options.add_after_jobs(any_job())
                      : options.add_after_batches(any_batch().name);
  }
  options.set_when(static_cast<wire::JobOptions::When>(std::max(world_.between(-1, 2), 0)));
  options.set_with_results(world_.chance(on_graph() ? 80 : 40));
}

void MixedUsers::draw(wire::Results& results) {
  results.set_batch(any_batch().name);
  results.set_order(static_cast<wire::Results::Order>(world_.between(0, 2)));
  results.set_hold_ms(any_hold());
  results.set_only_failed(world_.chance(15));
  results.set_payloads(world_.chance(50));
  results.set_brief(world_.chance(50));
}

void MixedUsers::draw(wire::Status& status) {
  if (world_.chance(40)) {
    status.set_batch(any_batch().name);
  } else if (world_.chance(40)) {
    status.set_queue(any_queue());
  }
  status.set_metrics(world_.chance(30));
  status.set_tenants(world_.chance(50));
  status.set_recent_batches(world_.between(0U, 5U));
  status.set_recent_failures(world_.between(0U, 2U));
}

void MixedUsers::draw(wire::Select& select) {
  select.set_action(static_cast<wire::Select::Action>(world_.between(on_graph() ? 1 : 0, 2)));
  const int scope = world_.between(0, 9);
  if (scope < 3) {
    select.set_job(any_job());
  } else if (scope < 7) {
    select.set_batch(any_batch().name);
  } else if (scope < 9) {
    select.set_queue(any_queue());
  }
  if (select.action() == wire::Select::RETRY && world_.chance(70)) {
    select.add_states(wire::STATE_FAILED);
    select.add_states(wire::STATE_CANCELLED);
    if (world_.chance(on_graph() ? 70 : 30)) select.add_states(wire::STATE_SUCCEEDED);
  } else if (world_.chance(25)) {
    select.add_states(static_cast<wire::State>(world_.between(1, 5)));
  }
  if (world_.chance(25)) draw(*select.mutable_match());
  if (world_.chance(5)) select.set_since(world_.unix_ms() - world_.between(0, 500));
  if (world_.chance(5)) select.set_until(world_.unix_ms() - world_.between(0, 500));
  if (select.action() == wire::Select::LIST) {
    select.set_newest_first(world_.chance(40));
    select.set_limit(world_.between(0U, 3U));
    select.set_whole_payloads(world_.chance(50));
  } else {
    select.set_dry_run(world_.chance(8));
    if (select.action() == wire::Select::RETRY && cluster_.plan.steps && world_.chance(25)) {
      select.set_from_step(fmt::format("s{}", world_.between(1, 3)));
    }
    select.set_once(world_.draw() | 1U);
  }
}

void MixedUsers::draw(wire::Match& match) {
  const int filter = world_.between(0, 5);
  if (filter == 0) match.set_tenant(any_tenant());
  if (filter == 1) match.set_group("g");
  if (filter == 2) match.set_payload(std::to_string(world_.between(0, 3)));
  if (filter == 3) match.set_error(world_.chance(50) ? "cancelled" : "fault");
  if (filter == 4) match.set_consumer(world_.pick(cluster_.consumers)->name());
  if (filter == 5) match.set_release(world_.pick(cluster_.plan.releases));
}

void MixedUsers::draw(wire::Configure& configure) {
  configure.set_queue(any_queue());
  if (world_.chance(25)) return configure.set_breaker(world_.chance(70));
  const int whom = world_.between(0, 9);
  if (whom < 3) configure.set_tenant(any_tenant());
  if (whom == 3) configure.set_each_tenant(true);
  if (whom != 3 && world_.chance(60)) {
    configure.set_paused(world_.chance(65));
  } else if (world_.chance(60)) {
    configure.set_concurrency(world_.between(0U, 2U));
  } else {
    configure.set_rate(world_.between(0, 4) * 10);
  }
}

void MixedUsers::draw(wire::Releases& releases) {
  if (world_.chance(50)) releases.set_queue(any_queue());
  if (world_.chance(30)) return;
  releases.set_name(world_.pick(cluster_.plan.releases));
  if (world_.chance(30)) return;
  releases.set_overrule(world_.chance(60) ? wire::VERDICT_REJECTED : wire::VERDICT_PROVEN);
}

void MixedUsers::draw(wire::SetSchedules& change) {
  change.set_dry_run(world_.chance(5));
  if (world_.chance(50)) change.set_owner(any_owner());
  if (world_.chance(20)) return change.add_remove(any_schedule());
  const std::uint64_t every = world_.between(1U, world_.chance(50) ? 2U : 5U) * 100;
  for (int left = world_.between(1, world_.chance(70) ? 4 : 10); left > 0; --left) {
    const std::size_t input = world_.between(Plan::step_inputs, cluster_.plan.inputs.size() - 1);
    wire::ScheduleSpec& spec = *change.add_set();
    spec.set_name(fmt::format("s{}", left - 1));
    spec.set_owner(any_owner());
    spec.set_queue(any_queue());
    spec.set_payload(std::to_string(input));
    world_.chance(95) ? spec.set_every_ms(every) : spec.set_cron("* * * * *");
    spec.set_missed(static_cast<wire::ScheduleSpec::Missed>(world_.between(0, 2)));
    spec.set_overlap(static_cast<wire::ScheduleSpec::Overlap>(world_.between(0, 2)));
    wire::JobOptions& options = *spec.mutable_options() = cluster_.plan.inputs[input].options;
    options.clear_idempotency_key();
    options.clear_debounce();
    options.clear_max_delay_ms();
    options.clear_at();
    options.clear_expires_at();
  }
}

void MixedUsers::draw(wire::Schedules& schedules) {
  schedules.set_action(static_cast<wire::Schedules::Action>(world_.between(0, 4)));
  if (schedules.action() != wire::Schedules::LIST) {
    schedules.set_name(any_schedule());
  } else if (world_.chance(50)) {
    schedules.set_queue(any_queue());
  } else if (world_.chance(50)) {
    schedules.set_owner(any_owner());
  }
  if (schedules.action() == wire::Schedules::RUN) schedules.set_once(world_.draw() | 1U);
}

void MixedUsers::draw(wire::Declare& declare) {
  declare.set_owner("app");
  declare.set_worker(world_.between(1U, 3U));
  declare.set_uptime_ms((4 - declare.worker()) * 86'400'000);
  declare.set_release(world_.pick(cluster_.plan.releases));
  for (const char* const name : {"s0", "s1", "s2", "s3"}) {
    if (world_.chance(50)) declare.add_schedules(name);
  }
  declare.set_leaving(world_.chance(10));
}

void MixedUsers::draw(wire::Show& show) {
  show.set_hold_ms(any_hold());
  while (world_.chance(25)) show.add_or_ids(any_job());
  if (world_.chance(60)) return show.set_id(any_job());
  show.set_queue(any_queue());
  show.set_key(world_.chance(60) ? "k" : "l");
}

// Its value begins with its name, and is like no other.
void MixedUsers::draw(wire::Signal& signal) {
  signal.set_name(std::string(1, world_.between('a', 'c')));
  signal.set_value(signal.name() + std::to_string(world_.draw()));
  signal.set_once(signal.value());
  if (world_.chance(85)) return signal.set_id(any_job());
  signal.set_queue(any_queue());
  signal.set_key(world_.chance(60) ? "k" : "l");
}

void MixedUsers::draw(wire::Drain& drain) {
  drain.set_action(static_cast<wire::Drain::Action>(std::max(world_.between(-1, 2), 0)));
  world_.chance(70) ? drain.set_consumer(world_.pick(cluster_.consumers)->name())
                    : drain.set_release(world_.pick(cluster_.plan.releases));
  drain.set_hold_ms(any_hold());
}

void MixedUsers::draw(wire::Delete& deletion) {
  deletion.set_action(static_cast<wire::Delete::Action>(std::max(world_.between(-6, 2), 0)));
  world_.chance(75) ? deletion.set_batch(any_batch().name) : deletion.set_queue(any_queue());
  deletion.set_hold_ms(any_hold());
}

}  // namespace drainq::simulation
