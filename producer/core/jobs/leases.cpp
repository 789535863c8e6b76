#include "producer/core/jobs/leases.h"

#include <algorithm>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {

Leases::Leases(Ledger& ledger, Queues& queues, Segments& segments)
    : ledger_(ledger), queues_(queues) {
  ledger.for_each(Table::leases, {}, {}, [&](const Row& row) {
    auto record = Ledger::read<stored::Lease>(row);
    auto segment = segments.get(record.first());
    index(static_cast<LeaseToken>(row.key.number), std::move(record), std::move(segment));
  });
}

Lease& Leases::index(LeaseToken token, stored::Lease record, SegmentPtr segment) {
  const auto jobs = static_cast<std::uint64_t>(
      std::ranges::count_if(record.flags(), [](char flags) { return (flags & Lease::held) != 0; }));
  Queue& queue = queues_.get(segment->queue());
  Holding& holding = holdings_[SessionId{record.session()}];
  queue.running += jobs;
  holding.jobs += jobs;
  if (record.suspect()) holding.suspects += jobs;
  holding.leases.insert(token);
  by_segment_.emplace(segment->last(), token);
  return leases_
      .emplace(token, Lease{token, std::move(record), std::move(segment), queue, holding, jobs})
      .first->second;
}

void Leases::touch(Lease& lease) {
  if (!std::exchange(lease.dirty, true)) dirty_.push_back(&lease);
}

Lease& Leases::add(LeaseToken token, stored::Lease record, SegmentPtr segment) {
  Lease& lease = index(token, std::move(record), std::move(segment));
  touch(lease);
  return lease;
}

void Leases::mark(Lease& lease, JobId job, Lease::Flag flag) {
  char& flags = (*lease.record.mutable_flags())[job - lease.first()];
  flags = static_cast<char>(flags | flag);
  touch(lease);
}

void Leases::release(Lease& lease, JobId job) {
  (*lease.record.mutable_flags())[job - lease.first()] = 0;
  --lease.jobs;
  --lease.queue.running;
  --lease.holding.jobs;
  if (lease.record.suspect()) --lease.holding.suspects;
  lease.progress.erase(job);
  touch(lease);
}

Lease* Leases::find(SessionId session, std::uint64_t token) {
  const auto found = leases_.find(LeaseToken{token});
  return found != leases_.end() && found->second.session() == session ? &found->second : nullptr;
}

std::vector<Lease*> Leases::of(const Segment& segment) {
  std::vector<Lease*> found;
  for (auto entry = by_segment_.lower_bound({segment.last(), {}});
       entry != by_segment_.end() && entry->first == segment.last(); ++entry) {
    found.push_back(&leases_.at(entry->second));
  }
  return found;
}

Lease* Leases::holder_of(const Segment& segment, JobId job) {
  for (Lease* lease : of(segment)) {
    if (lease->has(job, Lease::held)) return lease;
  }
  return nullptr;
}

std::vector<Lease*> Leases::of(SessionId session) {
  std::vector<Lease*> found;
  for (const LeaseToken token : holding(session).leases) found.push_back(&leases_.at(token));
  return found;
}

const Holding& Leases::holding(SessionId session) const {
  static const Holding nothing;
  const auto found = holdings_.find(session);
  return found == holdings_.end() ? nothing : found->second;
}

void Leases::flush() {
  for (Lease* lease : std::exchange(dirty_, {})) {
    const LeaseToken token = lease->token;
    lease->dirty = false;
    if (lease->jobs > 0) {
      ledger_.put(Table::leases, numbered(raw(token)), lease->record);
      continue;
    }
    ledger_.erase(Table::leases, numbered(raw(token)));
    by_segment_.erase({lease->segment->last(), token});
    lease->holding.leases.erase(token);
    if (lease->holding.leases.empty()) holdings_.erase(lease->session());
    leases_.erase(token);
  }
}

}  // namespace drainq::producer
