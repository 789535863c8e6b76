#include "producer/conversion/format_1.h"

#include <algorithm>
#include <string>
#include <utility>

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

const Row* Format1::Ascending::next_in(const Chunk& chunk, JobId from) {
  const Key first = numbered(std::max(chunk.first(), from));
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

// Each row of outcomes may hold a large output, so this can stop after any of them.
bool Format1::derive_states(Chunk& chunk, const Budget& budget) {
  const auto place_of = [&](const Row* row) -> JobId { return row->key.number - chunk.first(); };
  for (JobState& state : chunk.states) state.place = Place::succeeded;
  const Key key = numbered(chunk.last());
  const JobId from = progress_.next_outcome();
  progress_.clear_next_outcome();
  if (from != 0) chunk.decode_states(tables_.ledger.get<stored::States>(Table::states, key));
  while (const Row* row = outcomes_.next_in(chunk, from)) {
    Ledger::decode(*row, outcomes_record_);
    JobId job = place_of(row) + 1 - outcomes_record_.runs_size();
    for (const wire::Run& run : outcomes_record_.runs()) {
      JobState& state = chunk.states.at(job++);
      state.place = place_after(run);
      state.outcome = static_cast<std::uint16_t>(place_of(row));
    }
    if (row->key == key || !budget.spent()) continue;
    progress_.set_next_outcome(row->key.number + 1);
    break;
  }
  while (const Row* row = histories_.next_in(chunk)) chunk.states[place_of(row)].history = true;
  while (const Row* row = checkpoints_.next_in(chunk)) {
    chunk.states[place_of(row)].checkpoint = true;
  }
  stored::States states;
  chunk.encode_states(states);
  tables_.ledger.put(Table::states, key, states);
  return progress_.next_outcome() == 0;
}

bool Format1::convert_segment(const Row& row, const Budget& budget) {
  auto segment = Ledger::read<old::Segment>(row);
  const std::string key = std::exchange(*segment.mutable_options()->mutable_idempotency_key(), {});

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
  const bool has_states = progress_.next_outcome() == 0 && states_.next_in(chunk) != nullptr;
  if (!has_states && !derive_states(chunk, budget)) return false;

  // A job with a key has its segment to itself, so it goes only together with that.
  if (!key.empty()) {
    chunk.keys.add(key);
    chunk.record->set_keys(chunk.keys.record());
    tables_.keys.add({&chunk, chunk.first()});
  }
  tables_.ledger.put(Table::segments, row.key, *chunk.record);
  return true;
}

void Format1::convert_lease(const Row& row) {
  const auto before = Ledger::read<old::Lease>(row);
  if (before.flags().empty()) return;
  IdSet held;
  IdSet cancelled;
  for (std::size_t i = 0; i < before.flags().size(); ++i) {
    const JobId id = before.first() + i;
    if ((before.flags()[i] & 2) != 0) cancelled.insert(id);
    if ((before.flags()[i] & 1) == 0) continue;
    held.insert(id);
    make_unfinished(tables_.chunks.edit(tables_.chunks.get(id)), before.attempt() - 1,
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
