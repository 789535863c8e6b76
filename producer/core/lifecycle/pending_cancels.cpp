#include "producer/core/lifecycle/pending_cancels.h"

#include <algorithm>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

constexpr std::int64_t cancel_timeout_ms = 10'000;

// The same in every step.
std::int64_t number_of_cancel(wire::Select request) {
  request.clear_cursor();
  return static_cast<std::int64_t>(hash_of(request.SerializeAsString()) / 2);
}

}  // namespace

PendingCancels::PendingCancels(Jobs& jobs) : UsesJobs(jobs) {
  ledger_.for_each(Table::sweeps, {}, {}, [&](const Row& row) { sweeps_[row.key.number]; });
  ledger_.for_each(Table::cancels, {}, {}, [&](const Row& row) {
    Filter rest{Ledger::read<wire::Select>(row)};
    if (rest.request.has_batch()) rest.batch = jobs.batches.find(rest.request.batch());
    cancels_[row.key.number] = {std::move(rest), meta_.now() + cancel_timeout_ms};
  });
}

bool PendingCancels::covers(const Cancel& cancel, Job job) {
  return !cancel.rest.request.dry_run() && cancel.rest.matches(job) &&
         passes_match(jobs_, cancel.rest.request.match(), job, nullptr);
}

bool PendingCancels::is_due(Job job) {
  return job.expired(meta_.now()) || sweeps_.contains(job.batch()) || jobs_.deleting(job);
}

// A cancel's filters may come to hold, once the job has another payload or state.
bool PendingCancels::may_claim(Job job) {
  return is_due(job) || std::ranges::any_of(cancels_, [&](const auto& each) {
           return each.second.rest.reaches(job);
         });
}

bool PendingCancels::claims(Job job) {
  for (auto& [number, cancel] : cancels_) {
    if (!covers(cancel, job)) continue;
    ++cancel.claimed;
    return true;
  }
  return is_due(job);
}

void PendingCancels::stop(BatchNumber batch, JobId from) {
  const auto [sweep, added] = sweeps_.emplace(batch, from);
  sweep->second = std::min(sweep->second, from);
  if (added) ledger_.put_bytes(Table::sweeps, numbered(batch), {});
}

std::vector<Job> PendingCancels::sweep() {
  auto& [batch, from] = *sweeps_.begin();
  Chunk* chunk = jobs_.chunks.next_in(batch, from);
  if (chunk == nullptr || !jobs_.batches.get(batch).stopped()) {
    ledger_.erase(Table::sweeps, numbered(batch));
    sweeps_.erase(sweeps_.begin());
    return {};
  }
  from = chunk->last() + 1;
  return jobs_where(*chunk,
                    [number = batch](Job job) { return job.waiting() && job.batch() == number; });
}

std::uint64_t PendingCancels::cancel_stepped(const Filter& rest) {
  const std::int64_t number = number_of_cancel(rest.request);
  const auto known = cancels_.extract(number);
  if (rest.request.cursor() < rest.request.last_job()) {
    cancels_[number] = {rest, meta_.now() + cancel_timeout_ms};
    ledger_.put(Table::cancels, numbered(number), rest.request);
  } else if (known) {
    ledger_.erase(Table::cancels, numbered(number));
  }
  return known ? known.mapped().claimed : 0;
}

void PendingCancels::lapse() {
  std::erase_if(cancels_, [&](const auto& entry) {
    if (entry.second.lapses > meta_.now()) return false;
    ledger_.erase(Table::cancels, numbered(entry.first));
    return true;
  });
}

// As a dry run it claims no job. may_claim() still counts them, since its client may go on.
void PendingCancels::spare(Job job) {
  for (auto& [number, cancel] : cancels_) {
    if (!covers(cancel, job)) continue;
    cancel.rest.request.set_dry_run(true);
    ledger_.put(Table::cancels, numbered(number), cancel.rest.request);
  }
}

}  // namespace drainq::producer
