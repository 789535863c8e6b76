#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "producer/core/jobs/jobs.h"
#include "producer/core/lifecycle/filter.h"

namespace drainq::producer {

// Goes through the jobs that pass a filter, a stretch of ids at a time, for one step of a Select.
class Walk : public UsesJobs {
 public:
  Walk(Jobs& jobs, const Filter& filter) : UsesJobs(jobs), filter_(filter) {
    if (filter.states() != Filter::bit(wire::STATE_RUNNING) || filter.request.has_job()) return;
    leased_.emplace();
    for (const auto& [token, lease] : jobs.leases.all()) {
      leased_->emplace(lease.chunk.last(), &lease.chunk);
    }
  }

  // These two fill `found`, and return the id that they have come to. This finds one chunk's jobs.
  JobId up_from(JobId done, std::vector<Job>& found) {
    found.clear();
    const JobId last = filter_.request.last_job();
    Chunk* chunk = next(done + 1, last);
    if (chunk == nullptr) return last;
    gather(*chunk, done + 1, last, found);
    drop_hidden(found);
    return std::min(chunk->last(), last);
  }

  // A store is read only upwards, so each stretch is, and is then turned round.
  JobId down_from(JobId done, std::vector<Job>& found) {
    found.clear();
    const JobId last = done - 1;
    const JobId ids_left = last - filter_.request.cursor();
    const auto start_of = [&](JobId ids) { return done - std::min(ids, ids_left); };
    JobId ids = ledger_.sizes().row_jobs;
    Chunk* chunk = next(start_of(ids), last);
    if (chunk == nullptr) {
      // Ids that were purged, or are another batch's, are passed in ever longer strides.
      while (ids < ids_left && next(start_of(2 * ids), last) == nullptr) ids *= 2;
      return start_of(ids);
    }
    for (; chunk != nullptr;
         chunk = chunk->last() < last ? next(chunk->last() + 1, last) : nullptr) {
      gather(*chunk, start_of(ids), last, found);
    }
    drop_hidden(found);
    std::ranges::reverse(found);
    return start_of(ids);
  }

 private:
  // The first chunk that may have such a job from `id` to `last`.
  Chunk* next(JobId id, JobId last) {
    Chunk* chunk = nullptr;
    if (!leased_) {
      chunk = filter_.batch != 0 ? jobs_.chunks.next_in(filter_.batch, id) : jobs_.chunks.next(id);
    } else if (const auto found = leased_->lower_bound(id); found != leased_->end()) {
      chunk = found->second;
    }
    return chunk != nullptr && chunk->first() <= last ? chunk : nullptr;
  }

  void gather(Chunk& chunk, JobId first, JobId last, std::vector<Job>& found) {
    last = std::min(last, chunk.last());
    for (Job job{&chunk, std::max(first, chunk.first())}; job.id <= last; ++job.id) {
      if (filter_.matches(job)) found.push_back(job);
    }
    ledger_.charge(chunk.states.size() * sizeof(JobState) / 4);
  }

  void drop_hidden(std::vector<Job>& found) {
    jobs_.read_ahead(found, {.batch = true});
    std::erase_if(found, [&](Job job) { return !jobs_.batches.kept(job); });
  }

  const Filter& filter_;
  std::optional<std::map<JobId, Chunk*>> leased_;  // By last job, if only running jobs pass.
};

}  // namespace drainq::producer
