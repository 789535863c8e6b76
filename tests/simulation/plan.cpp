#include "tests/simulation/plan.h"

#include <type_traits>

namespace drainq::simulation {
namespace {

// Each schedule leaves most features out, so that the rest meet each other often.
struct Features {
  explicit Features(World& world)
      : priorities(world.chance(30)),
        delays(world.chance(25)),
        groups(world.chance(30)),
        keys(world.chance(20)),
        failures(world.chance(45)),
        checkpoints(world.chance(30)),
        oddities(world.chance(25)),
        tenants(world.chance(35)),
        expiries(world.chance(15)),
        snoozes(world.chance(15)),
        headers(world.chance(30)),
        instant(world.chance(35)) {}

  bool priorities, delays, groups, keys, failures, checkpoints, oddities, tenants, expiries,
      snoozes, headers;
  bool instant;  // Most jobs take no time, so consumers prefetch.
};

wire::JobOptions draw_options(World& world, const Features& with) {
  wire::JobOptions options;
  options.set_attempts(world.between(1U, 3U));
  options.set_backoff_ms(world.between(0U, 150U));
  if (with.priorities) options.set_priority(world.between(-1, 2));
  if (with.groups && world.chance(70)) options.set_group(world.chance(60) ? "g" : "h");
  if (with.keys && world.chance(60)) options.set_idempotency_key(world.chance(60) ? "k" : "l");
  if (with.tenants && world.chance(75)) options.set_tenant(std::to_string(world.between(1, 3)));
  for (const char* const name : {"a", "b"}) {
    if (!with.headers || world.chance(50)) continue;
    wire::Header& header = *options.add_headers();
    header.set_name(name);
    header.set_value(world.chance(50) ? "" : "value");
  }
  if (with.expiries && world.chance(40)) options.set_expires_ms(world.between(0U, 600U));
  if (with.delays && world.chance(50)) {
    if (world.chance(50)) {
      options.set_delay_ms(world.between(1U, 800U));
    } else {
      options.set_at(World::unix_start + world.between(0, 1500));
    }
  }
  return options;
}

void draw_behaviour(World& world, const Features& with, bool gentle, Input& input) {
  input.work = with.instant && world.chance(85) ? 0ms : world.between(1ms, 400ms);
  if (with.failures && world.chance(35)) input.failures = world.between(1U, 2U);
  if (with.checkpoints && world.chance(50)) input.checkpoints = world.between(1, 2);
  if (with.snoozes && world.chance(30)) {
    input.snoozes = static_cast<wire::Run::Scope>(world.between(0, 2));
    input.snooze = world.between(0ms, 300ms);
  }
  if (!with.oddities || !world.chance(20)) return;

  const int oddity = world.between(0, 19);
  if (oddity < 4) {
    input.kind = Input::Kind::hopeless;
  } else if (oddity < 8) {
    input.kind = Input::Kind::hanging;
    input.options.set_job_timeout_ms(world.between(1U, 200U));
  } else if (oddity < 17) {
    input.kind = Input::Kind::endless;
  } else if (oddity < 19 || gentle) {
    input.work = 5s;  // Longer than any consumer timeout here.
    input.failures = 0;
  } else {
    input.kind = Input::Kind::poison;
  }
}

void draw_prerequisites(World& world, const std::vector<BatchPlan>& earlier, Input& input) {
  for (int left = world.between(1, 3); left > 0; --left) {
    const BatchPlan& batch = world.pick(earlier);
    world.chance(50) ? input.after_inputs.push_back(batch.first)
                     : input.options.add_after_batches(batch.name);
  }
  if (world.chance(50))
    input.options.set_when(static_cast<wire::JobOptions::When>(world.between(1, 2)));
  if (world.chance(40)) input.options.set_with_results(true);
}

// Each is as in a real producer, or so small that a few jobs cross it.
producer::Sizes draw_sizes(World& world) {
  producer::Sizes sizes;
  const auto shrink = [&]<class Size>(Size& size, std::type_identity_t<Size> least,
                                      std::type_identity_t<Size> most) {
    if (world.chance(60)) size = world.between(least, most);
  };
  sizes.journal_bytes = world.between(0U, 8000U);
  sizes.reader_timeout_ms = world.between(1, 100);
  sizes.name_shard_bits = world.between(1U, 2U);
  shrink(sizes.row_jobs, 1, 6);
  shrink(sizes.row_bytes, 1, 40);
  shrink(sizes.page_runs, 1, 2);
  shrink(sizes.step_work, 1, 20'000);
  shrink(sizes.step_jobs, 1, world.chance(50) ? 3 : 20);
  shrink(sizes.cached_chunk_bytes, 0, 4000);
  shrink(sizes.cached_payload_bytes, 0, 100);
  shrink(sizes.cached_table_bytes, 0, 2000);
  shrink(sizes.cached_records, 0, 2);
  shrink(sizes.leased_chunk_bytes, 0, 4000);
  shrink(sizes.name_bits, 2, 3);
  shrink(sizes.name_shard_entries, 1, 16);
  sizes.name_filter_words = world.between(1U, 12U);
  shrink(sizes.burst_jobs, 1, 5);
  sizes.missed_jobs = world.between(2, 20);
  sizes.declaration_lapse_ms = world.between(20, 600);
  shrink(sizes.tiny_jobs_a_slot, 1, 2);
  return sizes;
}

void draw_debounce(World& world, wire::JobOptions& options) {
  options.clear_group();
  options.clear_idempotency_key();
  options.set_debounce(world.chance(80) ? "d" : "e");
  if (world.chance(20)) return;
  options.set_delay_ms(world.between(0U, 400U));
  if (world.chance(30)) options.set_max_delay_ms(options.delay_ms() + world.between(0U, 200U));
}

std::vector<wire::StepCall> draw_flow(World& world, const Plan& plan, bool with_children) {
  std::vector<wire::StepCall> flow;
  const auto add = [&](wire::Step::Kind kind) -> wire::StepCall& {
    wire::StepCall& call = flow.emplace_back();
    call.mutable_step()->set_name(fmt::format("s{}", flow.size()));
    call.mutable_step()->set_kind(kind);
    if (world.chance(30)) call.set_ahead_from(0);
    if (kind != wire::Step::SUBMIT && kind != wire::Step::CHILDREN) {
      if (world.chance(25)) call.add_beside(fmt::format("s{}", flow.size() - 1));
    }
    return call;
  };
  for (int left = world.between(1, 5); left > 0; --left) {
    const int kind = world.between(0, with_children ? 9 : 7);
    if (kind < 4) {
      wire::Step& step = *add(wire::Step::WORK).mutable_step();
      if (world.chance(60)) step.set_undo(world.pick(plan.queues).name);
    } else if (kind < 5) {
      add(wire::Step::SLEEP).set_timeout_ms(world.between(0U, 900U));
    } else if (kind < 8) {
      wire::StepCall& call = add(wire::Step::SIGNAL);
      call.mutable_step()->add_signals(world.chance(50) ? "a" : "b");
      if (world.chance(30)) call.mutable_step()->add_signals("c");
      if (world.chance(40)) call.set_timeout_ms(world.between(0U, 600U));
    } else {
      add(wire::Step::SUBMIT);
      if (world.chance(20)) continue;
      wire::StepCall& call = add(wire::Step::CHILDREN);
      if (world.chance(25)) call.set_timeout_ms(world.between(0U, 600U));
    }
  }
  return flow;
}

void draw_step_inputs(World& world, const Features& with, Plan& plan) {
  for (std::size_t i = 0; i < Plan::step_inputs; ++i) {
    Input& input = plan.inputs.emplace_back();
    input.work = with.instant ? 0ms : world.between(0ms, 200ms);
    if (world.chance(15)) input.kind = Input::Kind::hopeless;
  }
  plan.inputs.back().flow = draw_flow(world, plan, false);
}

void draw_mixed(World& world, Features with, Plan& plan) {
  with.keys = world.chance(40);
  with.expiries = world.chance(30);
  const bool debounce = world.chance(35);
  if (world.chance(25)) plan.focus = world.chance(70) ? Plan::Focus::graph : Plan::Focus::schedules;
  plan.dependencies = plan.focus == Plan::Focus::graph || world.chance(40);
  if (plan.focus != Plan::Focus::none) with.instant = true;
  if (plan.focus == Plan::Focus::schedules) {
    plan.turn_cost = world.between(5ms, 40ms);
    plan.sizes.step_jobs = world.between(1U, 3U);
  }
  if (world.chance(30)) plan.releases = {"", "v1", "v2"};
  if (world.chance(10)) plan.broken_until = plan.span;
  for (int left = world.between(1, 2); left > 0; --left) {
    plan.queues.push_back({.name = fmt::format("q{}", plan.queues.size())});
  }
  plan.steps = world.chance(35);
  if (plan.steps) draw_step_inputs(world, with, plan);
  const bool at_most_once = world.chance(15);
  wire::JobOptions options;
  for (int left = world.between(8, 40); left > 0; --left) {
    if (!options.has_attempts() || world.chance(60)) {
      options = draw_options(world, with);
      if (at_most_once && world.chance(50)) options.set_at_most_once(true);
      if (debounce && world.chance(50)) draw_debounce(world, options);
      if (options.has_expires_ms() && world.chance(40)) {
        options.set_expires_at(World::unix_start + world.between(0, 10'000));
      }
    }
    Input& input = plan.inputs.emplace_back(Input{.options = options});
    draw_behaviour(world, with, false, input);
    input.work = std::min(input.work, 400ms);
    if (plan.steps && world.chance(50)) input.flow = draw_flow(world, plan, true);
    // A debounced payload may go to a job that has no timeout.
    if (input.kind == Input::Kind::endless ||
        (input.kind == Input::Kind::hanging && !options.debounce().empty())) {
      input.kind = Input::Kind::hopeless;
    }
  }
}

}  // namespace

Plan::Plan(World& world)
    : mixed(world.chance(60)),
      gentle(!mixed && world.chance(50)),
      consumer_timeout(gentle ? 4s : world.between(600ms, 3s)),
      latency(world.chance(50) ? 2ms : 15ms),
      turn_delay(mixed && world.chance(50) ? 40ms : latency),
      turn_cost(mixed && world.chance(50) ? world.between(1ms, 20ms) : 0ms),
      keep(mixed ? world.between(1ms, world.chance(70) ? 100ms : 1500ms) : std::chrono::days{7}),
      span(world.between(100ms, mixed ? 2000ms : 900ms)),
      sizes(draw_sizes(world)),
      remote(world.chance(50)),
      sqlite(world.chance(4)) {
  Features with(world);
  if (mixed) {
    draw_mixed(world, with, *this);
    return;
  }
  dependencies = world.chance(25);
  if (dependencies) with.keys = false;
  tenants_held = with.snoozes || (with.tenants && world.chance(60));
  if (world.chance(15)) edits = world.between(2, 6);
  if (world.chance(30)) releases = {"", "v1", "v2"};
  if (world.chance(with.instant ? 40 : 10)) broken_until = 2 * span;
  for (int left = world.between(1, 2); left > 0; --left) {
    QueuePlan& queue = queues.emplace_back(QueuePlan{.name = fmt::format("q{}", queues.size())});
    if (world.chance(15)) queue.concurrency = world.between(1U, 2U);
    if (world.chance(8)) queue.rate = world.between(3, 20);
    queue.breaker = world.chance(broken_until > 0ms ? 50 : 5);
    if (!tenants_held) continue;
    if (world.chance(40)) queue.tenant_concurrency = world.between(1U, 2U);
    if (world.chance(30)) queue.tenant_rate = world.between(5, 20);
  }
  const bool singles = world.chance(30);
  for (int left = world.between(1, singles ? 7 : 2) + (dependencies ? 1 : 0); left > 0; --left) {
    const std::size_t largest = singles && world.chance(75) ? 1 : with.instant ? 24 : 6;
    BatchPlan batch{.name = fmt::format("b{}", batches.size()),
                    .queue = world.pick(queues).name,
                    .first = inputs.size(),
                    .size = world.between<std::size_t>(1, largest)};
    if (with.failures && world.chance(25)) batch.max_failures = world.between(1U, 2U);
    Input like{.batch = batches.size()};
    for (std::size_t index = 0; index < batch.size; ++index) {
      if (index == 0 || world.chance(with.instant ? 60 : 40)) {
        like = {.batch = like.batch, .options = draw_options(world, with)};
        if (dependencies && !batches.empty() && world.chance(75))
          draw_prerequisites(world, batches, like);
      }
      Input& input = inputs.emplace_back(like);
      draw_behaviour(world, with, gentle, input);
      // It could come back after the cancel that is to end it.
      if (input.kind == Input::Kind::endless &&
          (input.dependent() || !input.options.idempotency_key().empty())) {
        input.kind = Input::Kind::hopeless;
      }
    }
    batches.push_back(batch);
  }
}

const Input& Plan::input(const std::string& payload) const {
  return inputs.at(std::stoul(payload));
}

}  // namespace drainq::simulation
