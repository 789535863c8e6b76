#include "producer/conversion/format_1.h"

#include <algorithm>
#include <string>
#include <utility>

#include "old_records.pb.h"
#include "producer/core/ledger/keys.h"

namespace drainq::producer::conversion {
namespace {

void make_unfinished(JobState& state, std::uint32_t attempts, bool suspect, std::int64_t since) {
  state.place = Place::ready;
  state.time = since;
  state.outcome = 0;
  state.attempts = attempts;
  state.suspect = suspect;
}

}  // namespace

Format1::Ascending::Ascending(Ledger& ledger, Table table, bool keys_only)
    : ledger_(ledger), scan_{.table = table, .max_rows = most_chunk_jobs, .keys_only = keys_only} {}

const Row* Format1::Ascending::next_in(const Chunk& chunk) {
  const Key first = numbered(chunk.first());
  while (next_ < page_.size() && page_[next_].key < first) ++next_;
  if (next_ == page_.size() && !ended_) {
    ledger_.trim();
    scan_.from = page_.empty() ? first : std::max(first, after(page_.back().key));
    page_ = ledger_.scan(scan_);
    next_ = 0;
    ended_ = page_.empty();
  }
  return ended_ || page_[next_].key > numbered(chunk.last()) ? nullptr : &page_[next_++];
}

void Format1::derive_states(Chunk& chunk) {
  const auto place_of = [&](const Row& row) {
    return static_cast<JobId>(row.key.number) - chunk.first();
  };
  for (JobState& state : chunk.states) state.place = Place::succeeded;
  while (const Row* row = outcomes_.next_in(chunk)) {
    Ledger::decode(*row, outcomes_record_);
    JobId job = place_of(*row) + 1 - outcomes_record_.runs_size();
    for (const wire::Run& run : outcomes_record_.runs()) {
      JobState& state = chunk.states.at(job++);
      state.place = place_after(run);
      state.outcome = static_cast<std::uint16_t>(place_of(*row));
    }
  }
  while (const Row* row = histories_.next_in(chunk)) chunk.states[place_of(*row)].history = true;
  while (const Row* row = checkpoints_.next_in(chunk)) {
    chunk.states[place_of(*row)].checkpoint = true;
  }
}

void Format1::convert_segment(const Row& row) {
  auto segment = Ledger::read<old::Segment>(row);
  const std::string key = std::move(*segment.mutable_options()->mutable_idempotency_key());
  segment.mutable_options()->clear_idempotency_key();

  Chunk chunk;
  chunk.record->set_first(segment.first());
  chunk.record->set_last(segment.last());
  chunk.record->set_submitted_at(segment.submitted_at());
  chunk.record->set_due(segment.due());
  stored::Chunk::Part& part = *chunk.record->add_parts();
  part.set_jobs(static_cast<std::uint32_t>(segment.last() - segment.first() + 1));
  part.set_queue(segment.queue());
  part.set_batch(segment.batch());
  part.set_first_index(segment.first_index());
  *part.mutable_options() = segment.options();
  chunk.index();

  // It has states if the release of format 2 changed any of its jobs.
  if (const Row* states = states_.next_in(chunk)) {
    chunk.decode_states(Ledger::read<stored::States>(*states));
  } else {
    derive_states(chunk);
    stored::States derived;
    chunk.encode_states(derived);
    tables_.ledger.put(Table::states, row.key, derived);
  }

  // A job with a key has its segment to itself, so it goes only together with that.
  if (!key.empty()) {
    chunk.keys.add(key);
    chunk.record->set_keys(chunk.keys.record());
    tables_.keys.add({&chunk, chunk.first()});
  }
  tables_.ledger.put(Table::segments, row.key, *chunk.record);
}

void Format1::convert_lease(const Row& row) {
  const auto before = Ledger::read<old::Lease>(row);
  if (before.flags().empty()) return;
  IdSet held;
  IdSet cancelled;
  JobId id = before.first();
  for (const char flags : before.flags()) {
    if ((flags & 1) != 0) held.insert(id);
    if ((flags & 2) != 0) cancelled.insert(id);
    ++id;
  }
  for (const JobId job : held.all()) {
    make_unfinished(tables_.chunks.edit(tables_.chunks.get(job)), before.attempt() - 1,
                    before.suspect(), before.since());
  }
  stored::Lease lease;
  lease.set_session(before.session());
  lease.set_handshake(before.handshake());
  lease.set_consumer(before.consumer());
  lease.set_suspect(before.suspect());
  lease.set_leased_at(before.leased_at());
  held.encode(*lease.mutable_ids());
  cancelled.encode(*lease.mutable_cancelled());
  tables_.ledger.put(Table::leases, row.key, lease);
}

void Format1::convert_waiting(Table table, const Row& row) {
  IdLists::List* group =
      table == Table::job_groups ? &tables_.groups.get('g' + row.key.name) : nullptr;
  if (group != nullptr && row.key.number == 0) return tables_.groups.hold(*group, true);
  const auto span = Ledger::read<old::Span>(row);
  for (JobId id = span.first(); std::cmp_less_equal(id, row.key.number); ++id) {
    const Job job = tables_.chunks.get(id);
    JobState& state = tables_.chunks.edit(job);
    const std::uint32_t attempts =
        state.history ? tables_.ledger.get<old::History>(Table::histories, numbered(id)).attempts()
                      : 0;
    make_unfinished(state, attempts, span.suspect(), span.since());
    if (group != nullptr) {
      state.place = Place::grouped;
      tables_.groups.insert(*group, id);
      continue;
    }
    // The backlog counts it anew.
    stored::Queue& queue = tables_.queues.edit(tables_.queues.get(job.queue()));
    if (table == Table::ready) queue.set_ready(queue.ready() - 1);
    if (table == Table::suspects) queue.set_suspects(queue.suspects() - 1);
    if (table == Table::delayed) queue.set_delayed(queue.delayed() - 1);
    tables_.backlog.schedule(job, span.since());
  }
}

void Format1::convert_batch_name(const Row& row) {
  tables_.names.add(tables_.names.hash(Names::Kind::batch, {}, row.key.name),
                    Ledger::read<stored::Reference>(row).number());
}

// Format 1 did not note when the jobs ended, so an open batch keeps them for `keep` from now.
void Format1::convert_log_entry(const Row& row) {
  const auto span = Ledger::read<old::Span>(row);
  if (span.last() == 0) return;
  stored::Span entry;
  entry.set_since(tables_.meta.now());
  IdSet::range(span.first(), span.last()).encode(*entry.mutable_ids());
  tables_.ledger.put(Table::batch_log, row.key, entry);
}

}  // namespace drainq::producer::conversion
