#include <algorithm>

#include "tests/simulation/model.h"

namespace drainq::simulation {
namespace {

// One free crash, one that makes the job a suspect, and three as a suspect.
constexpr std::uint32_t fatal_crashes = 5;

void count(wire::Counts& counts, wire::State state) {
  if (state == wire::STATE_SUCCEEDED) counts.set_succeeded(counts.succeeded() + 1);
  if (state == wire::STATE_FAILED) counts.set_failed(counts.failed() + 1);
  if (state == wire::STATE_CANCELLED) counts.set_cancelled(counts.cancelled() + 1);
}

void require_counts(const std::string& name, const wire::Counts& told, const wire::Counts& real) {
  require(told.SerializeAsString() == real.SerializeAsString(),
          "the counts of {} are {}/{}/{}/{}/{}, but its jobs add up to 0/0/{}/{}/{}", name,
          told.waiting(), told.running(), told.succeeded(), told.failed(), told.cancelled(),
          real.succeeded(), real.failed(), real.cancelled());
}

void require_same_outcome(const wire::Job& before, const wire::Job& now) {
  require(before.state() == now.state() && before.attempts() == now.attempts() &&
              before.outcome().output() == now.outcome().output(),
          "job {} has two outcomes", now.id());
}

}  // namespace

void Model::saw_result(std::size_t batch, const wire::Job& result) {
  require(result.index() < plan_.batches[batch].size, "job {} has no input", result.id());
  Job& seen = jobs_.at(plan_.batches[batch].first + result.index());
  // Whether it is a duplicate is known only at the audit.
  if (!seen.input->options.idempotency_key().empty()) {
    seen.result_id = result.id();
    if (seen.id != result.id()) return;
  }
  identify(result.id(), &seen - jobs_.data());
  if (seen.maybe_retried) {
    seen.result = result;
    return;
  }
  require(result.state() >= wire::STATE_SUCCEEDED, "job {} is a result but not final", seen.id);
  require(!seen.result, "job {} is among the results twice", seen.id);
  seen.result = result;
}

void Model::saw_all_results(std::size_t batch) { watched_batches_.insert(batch); }

void Model::audit(const std::vector<wire::Job>& shown, const wire::StatusReport& status) {
  std::map<std::string, wire::Counts> counts;
  for (const wire::Job& each : shown) {
    const auto batch = std::ranges::find(status.batches(), each.batch(), &wire::Batch::name);
    require(batch != status.batches().end(), "job {}'s batch is not in the status", each.id());
    const Job& known = identify(each.id(), std::stoul(each.payload()));
    require(each.batch() == known.batch->name && each.queue() == known.batch->queue &&
                known.batch->first + each.index() == std::stoul(each.payload()),
            "job {} is not where it was submitted", each.id());
    audit_job(known, each, *batch);
    count(counts[each.batch()], each.state());
    count(counts[each.queue()], each.state());
  }
  require(shown.size() == by_id_.size(), "a job that was dispatched is no longer stored");
  audit_inputs();
  audit_unmet(shown);

  for (const wire::Queue& queue : status.queues()) {
    require_counts(queue.name(), queue.counts(), counts[queue.name()]);
  }
  for (const wire::Batch& batch : status.batches()) {
    const auto inputs = jobs_of(batch.name());
    audit_counts(batch, counts[batch.name()], shown);
    require(batch.sealed() && batch.consumed() == inputs.size() &&
                std::cmp_equal(batch.duplicates(), std::ranges::count(inputs, 0U, &Job::id)),
            "batch {} does not account for its inputs", batch.name());
  }
  for (const Job& first : jobs_) {
    for (const Job& second : jobs_) audit_order(first, second);
  }
}

// A duplicate counts as the job that has its key, unless it was cancelled by itself.
void Model::audit_counts(const wire::Batch& batch, wire::Counts real,
                         const std::vector<wire::Job>& shown) {
  for (const Job& each : jobs_of(batch.name())) {
    if (each.id != 0) continue;
    const JobId holder = std::ranges::find_if(jobs_, [&](const Job& other) {
                           return other.id != 0 && other.shares_key_with(each);
                         })->id;
    require(each.result_id == holder ||
                (each.result_id == 0 && !watched_batches_.contains(each.input->batch)),
            "the results of {} do not have job {} for its duplicate", batch.name(), holder);
    const bool cancelled = (each.maybe_cancelled || each.batch->max_failures > 0) &&
                           real.cancelled() < batch.counts().cancelled();
    if (cancelled) return;
    count(real, std::ranges::find(shown, holder, &wire::Job::id)->state());
  }
  require_counts(batch.name(), batch.counts(), real);
}

void Model::audit_inputs() const {
  for (const Job& each : jobs_) {
    const auto stored = std::ranges::count_if(jobs_, [&](const Job& other) {
      return other.id != 0 && (&other == &each || other.shares_key_with(each));
    });
    require(stored == 1, "accepted input {} is stored as {} jobs", &each - jobs_.data(), stored);
  }
}

void Model::audit_job(const Job& known, const wire::Job& shown, const wire::Batch& batch) const {
  const JobId id = known.id;
  if (known.result && !known.maybe_retried) require_same_outcome(*known.result, shown);
  require(known.result || known.result_id == id || !watched_batches_.contains(known.input->batch),
          "job {} was left out of its batch's results", id);
  require(!plan_.gentle || crashes_excused_ || shown.crashes() == 0, "job {} is charged a crash",
          id);
  require(known.maybe_leased || shown.crashes() <= known.leases.size(),
          "job {} has more crashes than leases", id);

  if (shown.state() == wire::STATE_CANCELLED) {
    const auto failed =
        std::ranges::count_if(
            jobs_,
            [&](const Job& each) { return each.batch == known.batch && each.maybe_retried; }) +
        batch.counts().failed();
    require(known.maybe_cancelled || is_unmet(shown) ||
                (known.batch->max_failures > 0 && failed >= known.batch->max_failures),
            "job {} is cancelled for no reason", id);
    return;
  }
  require(!known.owed_a_run || known.maybe_cancelled, "job {} did not run after a retry", id);
  require(!known.leases.empty(), "job {} has an outcome but never ran", id);
  const Lease& last = known.leases.back();
  if (shown.state() == wire::STATE_SUCCEEDED) {
    require(
        last.ended == wire::Run::SUCCEEDED && shown.outcome().output() == signature(id, last.token),
        "job {}'s output '{}' is not that of its last lease, {}", id, shown.outcome().output(),
        last.token);
  } else if (shown.outcome().end() == wire::Run::LOST) {
    require(shown.state() == wire::STATE_FAILED && shown.crashes() >= fatal_crashes,
            "job {} is given up after {} crashes", id, shown.crashes());
    return;
  } else {
    require(shown.state() == wire::STATE_FAILED && known.last_attempt_failed(),
            "job {} did not succeed although it has attempts left", id);
  }
  require(shown.attempts() == last.attempt, "job {} shows {} attempts, not {}", id,
          shown.attempts(), last.attempt);
}

// Checks that `second` did not overtake `first`, if `first` had the right of way.
void Model::audit_order(const Job& first, const Job& second) const {
  if (first.leases.empty() || second.leases.empty() || first.batch->queue != second.batch->queue ||
      first.maybe_retried || second.maybe_retried) {
    return;
  }
  const std::uint64_t dispatched = second.leases.front().turn;
  require(first.id > second.id || !first.shares_group_with(second) ||
              first.leases.back().turn < dispatched,
          "job {} ran before job {} of its group was final", second.id, first.id);

  if (queues_.at(first.batch->queue).plan->breaker) return;  // A probe may be any job.
  const wire::JobOptions& options = first.input->options;
  const bool was_ready = options.group().empty() && !first.input->dependent() &&
                         options.start_case() == wire::JobOptions::START_NOT_SET &&
                         !first.maybe_leased && first.confirmed_in_turn <= dispatched;
  const wire::JobOptions& others = second.input->options;
  const bool outranks =
      options.tenant() == others.tenant()
          ? std::pair(-options.priority(), first.id) < std::pair(-others.priority(), second.id)
          : !plan_.tenants_held && options.priority() > others.priority();
  require(!was_ready || !outranks || second.maybe_leased || first.leases.front().turn <= dispatched,
          "job {} was dispatched before job {}, which outranks it", second.id, first.id);
}

}  // namespace drainq::simulation
