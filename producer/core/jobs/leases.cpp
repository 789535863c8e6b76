#include "producer/core/jobs/leases.h"

#include <algorithm>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// For what the chunk does not store.
JobState& leased_state(Job job) { return job.chunk->states[job.id - job.chunk->first()]; }

}  // namespace

std::vector<Job> Lease::held() const {
  std::vector<Job> found;
  found.reserve(jobs);
  for (JobId id = first; found.size() < jobs; ++id) {
    if (const Job each = job(id)) found.push_back(each);
  }
  return found;
}

Leases::Leases(Ledger& ledger, Queues& queues, Chunks& chunks)
    : ledger_(ledger), queues_(queues), chunks_(chunks) {
  std::vector<std::pair<LeaseToken, stored::Lease>> records;
  std::vector<JobId> firsts;
  ledger.for_each(Table::leases, {}, {}, [&](const Row& row) {
    auto record = Ledger::read<stored::Lease>(row);
    firsts.push_back(IdSet::decode(record.ids()).front());
    records.emplace_back(static_cast<LeaseToken>(row.key.number), std::move(record));
  });
  chunks.read_ahead(firsts);
  for (auto& [token, record] : records) {
    const std::vector<JobId> ids = IdSet::decode(record.ids()).all();
    Lease& lease = open(token, std::move(record), chunks.get(ids.front()));
    for (const JobId id : ids) hold(lease, {&lease.chunk, id});
    for (const JobId id : IdSet::decode(lease.record.cancelled()).all()) {
      mark_stopping({&lease.chunk, id});
    }
    lease.dirty = false;
  }
  dirty_.clear();
}

void Leases::touch(Lease& lease) {
  if (!std::exchange(lease.dirty, true)) dirty_.push_back(&lease);
}

Lease& Leases::open(LeaseToken token, stored::Lease record, Job like) {
  Holding& holding = holdings_[SessionId{record.session()}];
  Queue& queue = queues_.get(like.queue());
  Lease& lease =
      leases_.emplace(token, Lease{token, std::move(record), *like.chunk, queue, holding})
          .first->second;
  holding.leases.emplace(token, &lease);
  chunks_.pin(lease.chunk);
  touch(lease);
  return lease;
}

void Leases::hold(Lease& lease, Job job) {
  leased_state(job).lease = &lease;
  lease.first = std::min(lease.first, job.id);
  lease.last = std::max(lease.last, job.id);
  count_running(job, 1);
  ++lease.jobs;
  lease.queue.count_running(job.options().tenant(), 1);
  ++lease.holding.jobs;
  if (lease.record.suspect()) ++lease.holding.suspects;
}

void Leases::release(Job job) {
  JobState& state = leased_state(job);
  Lease& lease = *std::exchange(state.lease, nullptr);
  state.stopping = false;
  state.report_deferred = false;
  count_running(job, -1);
  --lease.jobs;
  lease.queue.count_running(job.options().tenant(), -1);
  --lease.holding.jobs;
  if (lease.record.suspect()) {
    --lease.holding.suspects;
    lease.holding.alone_until = 0;
  }
  lease.progress.erase(job.id);
  touch(lease);
}

void Leases::mark_stopping(Job job) {
  leased_state(job).stopping = true;
  touch(*job.state().lease);
}

void Leases::mark_report_deferred(Job job) { leased_state(job).report_deferred = true; }

Lease* Leases::find(std::uint64_t token) {
  const auto found = leases_.find(LeaseToken{token});
  return found != leases_.end() ? &found->second : nullptr;
}

Lease* Leases::find(SessionId session, std::uint64_t token) {
  Lease* lease = find(token);
  return lease != nullptr && lease->session() == session ? lease : nullptr;
}

const Holding& Leases::holding(SessionId session) const {
  static const Holding nothing;
  const auto found = holdings_.find(session);
  return found == holdings_.end() ? nothing : found->second;
}

void Leases::count_running(Job job, std::int64_t change) {
  if (job.single()) return;
  const auto left = running_[job.batch()] += change;
  if (left == 0) running_.erase(job.batch());
}

std::uint64_t Leases::running_in(BatchNumber batch) const {
  const auto found = running_.find(batch);
  return found == running_.end() ? 0 : found->second;
}

void Leases::flush() {
  for (Lease* lease : std::exchange(dirty_, {})) {
    const LeaseToken token = lease->token;
    lease->dirty = false;
    if (lease->jobs > 0) {
      IdSet held;
      IdSet stopping;
      for (const Job job : lease->held()) {
        held.insert(job.id);
        if (job.state().stopping) stopping.insert(job.id);
      }
      lease->first = held.front();
      held.encode(*lease->record.mutable_ids());
      stopping.encode(*lease->record.mutable_cancelled());
      ledger_.put(Table::leases, numbered(raw(token)), lease->record);
      continue;
    }
    ledger_.erase(Table::leases, numbered(raw(token)));
    chunks_.unpin(lease->chunk);
    lease->holding.leases.erase(token);
    if (lease->holding.leases.empty()) holdings_.erase(lease->session());
    leases_.erase(token);
  }
}

}  // namespace drainq::producer
