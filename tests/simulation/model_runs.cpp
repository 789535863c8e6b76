#include <algorithm>

#include "tests/simulation/model.h"

namespace drainq::simulation {

std::string signature(JobId job, std::uint64_t lease, int step) {
  return fmt::format("{}/{}/{}", job, lease, step);
}

Model::Model(World& world, const Plan& plan) : world_(world), plan_(plan) {
  for (const Input& input : plan.inputs) {
    jobs_.push_back({.input = &input, .batch = &plan.batches[input.batch]});
    jobs_.back().maybe_cancelled = input.options.has_expires_ms();
  }
  for (const QueuePlan& queue : plan.queues) queues_[queue.name].plan = &queue;
}

Model::Lease* Model::Job::lease(std::uint64_t token) {
  const auto found = std::ranges::find(leases, token, &Lease::token);
  return found == leases.end() ? nullptr : &*found;
}

bool Model::Job::last_attempt_failed() const {
  if (leases.empty()) return false;
  const Lease& last = leases.back();
  return last.reported == wire::Run::FAILED_FOR_GOOD ||
         (last.reported == wire::Run::FAILED && last.attempt >= input->options.attempts());
}

bool Model::Job::shares_group_with(const Job& other) const {
  return this != &other && batch->queue == other.batch->queue && !input->options.group().empty() &&
         input->options.group() == other.input->options.group();
}

bool Model::Job::shares_key_with(const Job& other) const {
  const std::string& key = input->options.idempotency_key();
  return !key.empty() && key == other.input->options.idempotency_key() &&
         batch->queue == other.batch->queue;
}

Model::Job& Model::job(JobId id) {
  const auto found = by_id_.find(id);
  require(found != by_id_.end(), "job {} was never dispatched", id);
  return *found->second;
}

Model::Job& Model::identify(JobId id, std::size_t input) {
  Job& known = jobs_.at(input);
  require(known.id == 0 || known.id == id, "input {} is stored twice: jobs {} and {}", input,
          known.id, id);
  require(by_id_.emplace(id, &known).first->second == &known, "id {} names two jobs", id);
  known.id = id;
  return known;
}

std::span<Model::Job> Model::jobs_of(const BatchPlan& batch) {
  return std::span(jobs_).subspan(batch.first, batch.size);
}

std::span<Model::Job> Model::jobs_of(const std::string& batch) {
  return jobs_of(*std::ranges::find(plan_.batches, batch, &BatchPlan::name));
}

void Model::run_started(JobId id, std::uint64_t token, const std::string& payload) {
  Job& started = job(id);
  require(started.input == &plan_.input(payload), "job {} started with another's payload", id);
  Lease* lease = started.lease(token);
  require(lease != nullptr, "job {} started under lease {}, which it never had", id, token);
  require(!lease->started, "job {} started twice under lease {}", id, token);
  lease->started = true;
  ++runs_;
  ++running_;
  if (!plan_.gentle) return;

  require(lease == &started.leases.back(), "job {} started under old lease {}", id, token);
  for (const Job& other : jobs_) {
    require(!other.running || !other.shares_group_with(started),
            "jobs {} and {} of one group run at once", other.id, id);
  }
  started.running = true;
  Queue& queue = queues_.at(started.batch->queue);
  require(++queue.running <= queue.plan->concurrency || queue.plan->concurrency == 0,
          "job {} runs beyond its queue's concurrency limit", id);
  require(
      ++queue.tenants[started.input->options.tenant()].running <= queue.plan->tenant_concurrency ||
          queue.plan->tenant_concurrency == 0,
      "job {} runs beyond its tenant's concurrency limit", id);
}

void Model::run_checkpointed(JobId id, std::uint64_t token, int step) {
  job(id).checkpoint = signature(id, token, step);
}

void Model::run_asked_to_stop(JobId id, std::uint64_t token, bool grace_is_over) {
  Job& stopped = job(id);
  stopped.lease(token)->asked_to_stop = true;
  require(!plan_.gentle || grace_is_over || stopped.maybe_cancelled ||
              stopped.input->kind == Input::Kind::hanging,
          "job {} was stopped for no reason", id);
}

void Model::run_ended(JobId id, std::uint64_t token, wire::Run::End end) {
  Job& ended = job(id);
  ended.lease(token)->ended = end;
  ended.lease(token)->ended_at = world_.now();
  --running_;
  last_run_end_ = world_.now();
  if (!std::exchange(ended.running, false)) return;
  Queue& queue = queues_.at(ended.batch->queue);
  --queue.running;
  --queue.tenants[ended.input->options.tenant()].running;
}

// While nothing is wrong, no job waits behind a busy consumer, no report waits for a timeout to be
// sent again, and no handler runs on beside its successor.
void Model::check_nothing_lingers() const {
  const auto overdue = [this](Time since) {
    return world_.now() > std::max(since, world_.calm_from) + 250ms;
  };
  for (const Job& each : jobs_) {
    for (std::size_t next = 1; next < each.leases.size(); ++next) {
      const Lease& old = each.leases[next - 1];
      require(
          !old.started || old.ended || old.asked_to_stop || !overdue(each.leases[next].pushed_at),
          "job {} runs on under lease {}, which was taken away", each.id, old.token);
    }
    if (!plan_.gentle || crashes_excused_ || each.leases.empty()) continue;
    const Lease& last = each.leases.back();
    require(last.started || last.acknowledged || each.input->options.with_results() ||
                last.pushed_at < world_.calm_from || !overdue(last.pushed_at),
            "job {} is neither started nor handed back", each.id);
    require(!last.ended || last.acknowledged || !overdue(last.ended_at),
            "job {}'s report lingers although nothing is wrong", each.id);
  }
}

}  // namespace drainq::simulation
