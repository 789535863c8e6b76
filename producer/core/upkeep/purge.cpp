#include "producer/core/upkeep/purge.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

namespace drainq::producer {
namespace {

// Those that are not gone.
std::vector<Job> jobs_left(BatchNumber batch, Chunk& chunk) {
  return jobs_where(chunk, [&](Job job) { return job.batch() == batch; });
}

}  // namespace

// While jobs come and go, a turn removes a few more than it has taken in or ended. So the purge
// always keeps up, and adds only a share to any turn.
void Purge::begin_turn() {
  constexpr std::int64_t quiet_ms = 100;
  const auto step = static_cast<std::int64_t>(ledger_.sizes().step_jobs);
  const JobId added = meta_.last_job() - std::exchange(last_job_, meta_.last_job());
  const auto traffic = static_cast<std::int64_t>(std::max(added, jobs_.news.ended.size()));
  if (traffic > 0) busy_until_ = meta_.now() + quiet_ms;
  const std::int64_t share = meta_.now() < busy_until_ ? (step / 256) + (2 * traffic) : step / 2;
  allowance_ = std::min<std::int64_t>(allowance_, 0) + share + 1;
}

void Purge::uncount(Job job) {
  if (!job.single()) {
    if (jobs_.batches.get(job.batch()).expired()) return;
    wire::Counts& trimmed = *jobs_.batches.edit(job.batch()).mutable_trimmed();
    if (job.stand_in()) return;
    count_final(trimmed, job.state().place, 1);
  }
  count_final(jobs_.queues.edit(jobs_.queues.get(job.queue())), job.state().place, -1);
}

void Purge::remove(std::span<const Job> jobs) {
  if (jobs.empty()) return;
  allowance_ -= std::ssize(jobs);
  Chunk& chunk = *jobs.front().chunk;
  std::set<BatchNumber> batches;
  std::set<JobId> sets;
  for (const Job job : jobs) {
    uncount(job);
    if (!job.single()) batches.insert(job.batch());
    if (job.dependent()) sets.insert(job.part().first);
  }
  backlog_.forget_expiries(jobs);
  jobs_.purge(jobs);
  for (const JobId first : sets) {
    if (const DependentSet set{{&chunk, first}}; set.jobs().empty()) graph_.erase_edges(set);
  }
  for (const BatchNumber batch : batches) {
    if (jobs_left(batch, chunk).empty()) jobs_.chunks.unlink(batch, chunk);
  }
}

void Purge::remove_early(std::span<const Job> jobs) {
  const std::vector<Job> singles = filtered(jobs, &Job::single);
  kept_.read_ahead_clear(singles);
  for (const Job job : singles) kept_.clear(job);
  remove(jobs);
}

void Purge::expire(BatchNumber number) {
  const stored::Batch& batch = jobs_.batches.get(number);
  if (batch.expired()) return;
  stored::Queue& queue = jobs_.queues.edit(jobs_.queues.get(batch.queue()));
  const auto add = [&](const auto& counts, std::int64_t sign) {
    count_final(queue, Place::succeeded, sign * static_cast<std::int64_t>(counts.succeeded()));
    count_final(queue, Place::failed, sign * static_cast<std::int64_t>(counts.failed()));
    count_final(queue, Place::cancelled, sign * static_cast<std::int64_t>(counts.cancelled()));
  };
  add(batch.trimmed(), 1);
  add(batch.final_stand_ins(), 1);
  add(batch, -1);
  jobs_.batches.expire(number);
}

void Purge::remove_log_entry(BatchNumber number) {
  jobs_.outcomes.purge_log_entry(number);
  --allowance_;
}

bool Purge::remove_batch(BatchNumber number, const Budget& budget) {
  expire(number);
  const stored::Batch& batch = jobs_.batches.get(number);
  while (batch.trimmed_log() < batch.last_log()) {
    remove_log_entry(number);
    if (!has_room(budget)) return false;
  }
  for (JobId next = 0; Chunk* chunk = jobs_.chunks.next_in(number, next);) {
    if (next != 0 && !has_room(budget)) return false;
    next = chunk->last() + 1;
    remove(jobs_left(number, *chunk));
  }
  jobs_.batches.erase(number);
  return true;
}

}  // namespace drainq::producer
