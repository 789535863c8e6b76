#include "producer/core/upkeep/retention.h"

#include <algorithm>
#include <vector>

namespace drainq::producer {
namespace {

constexpr std::int64_t retention_check_ms = 1000;

// Those that are not gone.
std::vector<Job> jobs_left(BatchNumber batch, Chunk& chunk) {
  std::vector<Job> jobs;
  for (Job job{&chunk, chunk.first()}; job.id <= chunk.last(); ++job.id) {
    if (job.state().place != Place::gone && job.batch() == batch) jobs.push_back(job);
  }
  return jobs;
}

}  // namespace

Retention::Retention(Ledger& ledger, Meta& meta, Jobs& jobs, Timers& kept, Graph& graph,
                     Readers& readers, std::chrono::milliseconds keep)
    : ledger_(ledger),
      meta_(meta),
      jobs_(jobs),
      kept_(kept),
      graph_(graph),
      readers_(readers),
      keep_ms_(keep.count()) {
  const std::int64_t spared_ms = ledger.sizes().reader_patience_ms;
  if (readers.expected_until == 0) readers.expected_until = meta.now() + spared_ms;
  next_check_ = std::min(readers.expected_until, meta.now() + spared_ms);
}

void Retention::spare(BatchNumber batch, std::int64_t held_ms) {
  std::int64_t& until = readers_.until[batch];
  until = std::max(until, meta_.now() + held_ms + ledger_.sizes().reader_patience_ms);
}

void Retention::step() {
  if (!busy()) return;
  std::erase_if(readers_.until, [&](const auto& entry) { return entry.second <= meta_.now(); });
  bool done = purge_singles(Budget{ledger_});
  done = purge_batches(Budget{ledger_}) && done;
  for (const Budget budget{ledger_}; !open_.empty() && !budget.spent() &&
                                     trim(open_.begin()->first, open_.begin()->second, budget);) {
    open_.erase(open_.begin());
  }
  if (done && open_.empty()) next_check_ = meta_.now() + retention_check_ms;
}

void Retention::uncount(Job job) {
  count_final(jobs_.queues.edit(jobs_.queues.get(job.queue())), job.state().place, -1);
}

bool Retention::purge_singles(const Budget& budget) {
  for (auto rows = kept_.due(horizon()); !rows.empty(); rows = kept_.due(horizon())) {
    for (const Timers::Due& row : rows) {
      std::vector<Job> jobs = kept_.take(row);
      std::erase_if(jobs, [&](Job job) {
        const Graph::Held held = graph_.held(job.batch(), budget);
        if (held == Graph::Held::no && !readers_.until.contains(job.batch())) return false;
        const std::int64_t soon = horizon() + retention_check_ms;
        jobs_.chunks.edit(job).time = held == Graph::Held::yes ? std::max(soon, meta_.now()) : soon;
        kept_.set(job);
        return true;
      });
      for (const Job job : jobs) uncount(job);
      jobs_.purge(jobs);
      if (budget.spent()) return false;
    }
  }
  return true;
}

void Retention::purge_now(std::span<const Job> singles) {
  kept_.foresee_clear(singles);
  jobs_.keys.foresee_purge(singles);
  for (const Job job : singles) {
    kept_.clear(job);
    uncount(job);
  }
  jobs_.purge(singles);
}

bool Retention::purge_batches(const Budget& budget) {
  constexpr std::size_t page = 256;
  for (Key from;;) {
    const auto numbers = jobs_.batches.kept_since(horizon(), from, page);
    if (numbers.empty()) return true;
    jobs_.chunks.foresee_batches(numbers);
    // Whatever the reading ahead has cost, something is purged.
    const Budget for_page{ledger_};
    for (const BatchNumber batch : numbers) {
      // An edit in this turn moves the batch's time when it is flushed.
      if (readers_.until.contains(batch) || jobs_.batches.edited(batch)) continue;
      if (for_page.spent()) return false;
      const Graph::Held held = graph_.held(batch, for_page);
      if (held == Graph::Held::unknown) return false;
      if (held == Graph::Held::yes) jobs_.batches.keep_again(batch, retention_check_ms);
      if (held == Graph::Held::no && !purge(batch, for_page)) return false;
    }
    if (budget.spent()) return false;
  }
}

void Retention::expire(BatchNumber number) {
  const stored::Batch& batch = jobs_.batches.get(number);
  if (batch.expired()) return;
  stored::Queue& queue = jobs_.queues.edit(jobs_.queues.get(batch.queue()));
  queue.set_succeeded(queue.succeeded() - batch.succeeded() + batch.trimmed().succeeded());
  queue.set_failed(queue.failed() - batch.failed() + batch.trimmed().failed());
  queue.set_cancelled(queue.cancelled() - batch.cancelled() + batch.trimmed().cancelled());
  jobs_.batches.expire(number);
}

void Retention::purge(BatchNumber batch, Chunk& chunk, std::span<const Job> jobs) {
  jobs_.keys.foresee_purge(jobs);
  jobs_.purge(jobs);
  if (jobs_left(batch, chunk).empty()) jobs_.chunks.unlink(batch, chunk);
}

bool Retention::purge(BatchNumber number, const Budget& budget) {
  expire(number);
  const stored::Batch& batch = jobs_.batches.get(number);
  while (batch.trimmed_log() < batch.last_log()) {
    jobs_.outcomes.purge_log_entry(number);
    if (budget.spent()) return false;
  }
  for (JobId next = 0; Chunk* chunk = jobs_.chunks.next_in(number, next);) {
    next = chunk->last() + 1;
    purge(number, *chunk, jobs_left(number, *chunk));
    if (budget.spent()) return false;
  }
  jobs_.batches.erase(number);
  return true;
}

// Purges the jobs that have been final for `keep`, in the order in which they ended.
bool Retention::trim(BatchNumber number, std::int64_t before, const Budget& budget) {
  if (readers_.until.contains(number) || !jobs_.batches.exists(number)) return true;
  const bool held = graph_.held(number, budget) != Graph::Held::no;
  if (held && graph_.needed(number)) return true;
  const auto is_needed = [&](JobId id) {
    const Job job = jobs_.chunks.find(id);
    return job && job.state().awaited && graph_.needed(node_of(id));
  };
  const stored::Batch& batch = jobs_.batches.get(number);
  while (!batch.sealed() && !batch.expired() && batch.trimmed_log() < batch.last_log()) {
    const auto [time, ids] = jobs_.outcomes.log_entry(number, batch.trimmed_log() + 1);
    // Whoever resumes a batch wants the results that it has.
    if (std::max({time, batch.resumed(), meta_.upgraded()}) > before) break;
    if (held && std::ranges::any_of(ids.all(), is_needed)) break;
    std::vector<Job> jobs;
    for (const JobId id : ids.all()) {
      // One that was retried since is further on in the log.
      const Job job = jobs_.chunks.find(id);
      if (!job || !job.state().final() || job.state().time != time) continue;
      jobs.push_back(job);
      uncount(job);
      count_final(*jobs_.batches.edit(number).mutable_trimmed(), job.state().place, 1);
    }
    if (!jobs.empty()) purge(number, *jobs.front().chunk, jobs);
    jobs_.outcomes.purge_log_entry(number);
    if (budget.spent()) return false;
  }
  return true;
}

}  // namespace drainq::producer
