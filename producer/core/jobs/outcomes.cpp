#include "producer/core/jobs/outcomes.h"

#include <algorithm>
#include <bitset>
#include <deque>
#include <utility>

#include "producer/core/jobs/outputs.h"
#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

bool has_large_output(const wire::Run& run, const Sizes& sizes) {
  return run.output().size() > sizes.row_bytes / 4;
}

void read_ahead_outputs(Ledger& ledger, std::span<const Ending> endings) {
  if (!ledger.remote()) return;
  std::vector<Scan> scans;
  for (const auto& [job, run] : endings) {
    if (has_large_output(*run, ledger.sizes())) outputs::read_ahead_put(job, run->output(), scans);
  }
  ledger.read_ahead(std::move(scans));
}

IdSet ids_of(std::span<const Ending> endings) {
  IdSet ids;
  for (const Ending& ending : endings) ids.insert(ending.job.id);
  return ids;
}

}  // namespace

void OutcomeReader::read_ahead(std::span<const Job> jobs) {
  if (!ledger_.remote()) return;
  std::vector<Scan> scans;
  if (outputs_ == Outputs::all) outputs::read_ahead_get(ledger_, jobs, scans);
  for (const Job job : jobs) {
    if (!job.state().final() || rows_.contains(job.outcome_key())) continue;
    const Key key = numbered(job.outcome_key());
    if (scans.empty() || scans.back().from != key) scans.push_back(exactly(Table::outcomes, key));
  }
  ledger_.read_ahead(std::move(scans));
}

OutcomeReader::Parsed& OutcomeReader::row(Job job) {
  const JobId key = job.outcome_key();
  if (const auto known = rows_.find(key); known != rows_.end()) return known->second;
  Parsed parsed;
  parsed.runs = RepeatedBytes{Ledger::verify(ledger_.require(Table::outcomes, numbered(key))),
                              stored::Outcomes::kRunsFieldNumber, &parsed.record};
  parsed.ids = jobs_in(parsed.record, key, parsed.runs.size()).all();
  return rows_[key] = std::move(parsed);
}

std::string_view OutcomeReader::bytes(Job job) {
  Parsed& parsed = row(job);
  const bool consecutive = parsed.ids.back() - parsed.ids.front() + 1 == parsed.ids.size();
  const auto found =
      consecutive && job.id >= parsed.ids.front()
          ? parsed.ids.begin() + static_cast<std::ptrdiff_t>(job.id - parsed.ids.front())
          : std::ranges::lower_bound(parsed.ids, job.id);
  if (found == parsed.ids.end() || *found != job.id) Ledger::missing(Table::outcomes);
  return parsed.runs.at(found - parsed.ids.begin());
}

void OutcomeReader::read(Job job, wire::Run& run) {
  const std::string_view stored = bytes(job);
  if (!run.ParseFromArray(stored.data(), static_cast<int>(stored.size()))) {
    Ledger::damaged("an outcome cannot be read");
  }
  if (job.state().large_output && outputs_ == Outputs::all) {
    run.set_output(outputs::get(ledger_, job));
  }
}

wire::Run OutcomeReader::run(Job job) {
  wire::Run run;
  read(job, run);
  return run;
}

void OutcomeReader::name_consumer(Job job, wire::Run& run) {
  const stored::Outcomes& record = row(job).record;
  run.set_consumer(record.consumer());
  if (!record.release().empty()) run.set_release(record.release());
}

void Outcomes::count(Job job, std::int64_t change) {
  const Place place = job.state().place;
  if (!job.stand_in()) count_final(queues_.edit(queues_.get(job.queue())), place, change);
  if (!job.single()) {
    stored::Batch& batch = batches_.edit(job.batch());
    count_final(batch, place, change);
    if (job.stand_in()) count_final(*batch.mutable_final_stand_ins(), place, change);
    if (change > 0) batch.set_last_ending(meta_.now());
    if (change < 0 && batch.awaited()) news_.revised.insert(job.batch());
    news_.graph.note_batch(job.batch(), batch);
    if (batch.undoes() != 0 && batch.succeeded() > 0) {
      news_.steps.push_back({StepNews::Kind::undone, batch.parent(), batch.undoes()});
    } else if (batch.watched() && unfinished(batch) == 0) {
      batch.clear_watched();
      news_.steps.push_back({StepNews::Kind::changed, batch.parent()});
    }
  }
  if (change < 0 && job.state().awaited) news_.revised.insert(-static_cast<std::int64_t>(job.id));
  if (job.state().awaited)
    (change > 0 ? news_.graph.ended : news_.graph.reopened).push_back(job.id);
}

// Writes ascending jobs as one row.
void Outcomes::write(std::span<const Ending> endings, std::uint64_t log,
                     const std::string& consumer, const std::string& release) {
  if (endings.empty()) return;
  const Job last = endings.back().job;
  // A row on an arena never frees its runs, so it can borrow them.
  Arena arena;
  auto* row = Arena::CreateMessage<stored::Outcomes>(&arena);
  row->set_log(log);
  row->set_consumer(consumer);
  if (!release.empty()) row->set_release(release);
  if (last.id - endings.front().job.id >= endings.size())
    ids_of(endings).encode(*row->mutable_ids());
  row->mutable_runs()->Reserve(static_cast<int>(endings.size()));
  for (const auto& [job, run] : endings) {
    if (has_large_output(*run, ledger_.sizes())) {
      outputs::put(ledger_, job, run->output());
      std::string{}.swap(*run->mutable_output());
      chunks_.edit(job).large_output = true;
    }
    row->mutable_runs()->UnsafeArenaAddAllocated(run);
    chunks_.edit(job).outcome = static_cast<std::uint16_t>(last.id - last.chunk->first());
  }
  ledger_.put(Table::outcomes, numbered(last.id), *row);
}

std::uint64_t Outcomes::log(BatchNumber number, const IdSet& ids) {
  stored::Batch& batch = batches_.edit(number);
  batch.set_last_log(batch.last_log() + 1);
  stored::Span entry;
  entry.set_since(meta_.now());
  ids.encode(*entry.mutable_ids());
  ledger_.put(Table::batch_log, in_batch(number, batch.last_log()), entry);
  return batch.last_log();
}

void Outcomes::record(const stored::Lease& under, std::span<Ending> endings) {
  const auto size_of = [](const Ending& ending) {
    return ending.run->output().size() + ending.run->error().size() +
           ending.run->stderr_tail().size();
  };
  const auto batch_of = [](const Ending& ending) { return ending.job.part().record->batch(); };
  const auto order = [&](const Ending& ending) {
    return std::pair{batch_of(ending), ending.job.id};
  };
  if (!std::ranges::is_sorted(endings, {}, order)) std::ranges::sort(endings, {}, order);
  read_ahead_outputs(ledger_, endings);

  for (const auto& [job, run] : endings) {
    JobState& state = chunks_.edit(job);
    state.place = place_after(*run);
    state.time = meta_.now();
    state.attempts = 0;
    state.suspect = false;
    state.awaits = Awaits::nothing;
    if (state.stepped && state.place != Place::succeeded) {
      news_.steps.push_back({StepNews::Kind::failed, job.id});
    }
    count(job, 1);
    news_.finished.push_back(job.id);
    if (job.stand_in()) continue;
    if (state.place == Place::failed) {
      causes_.add(job.id, {job.queue(), cause_of(run->error()), meta_.unix_ms()});
    }
    QueueMetrics& metrics = queues_.get(job.queue()).metrics;
    ++(state.place == Place::succeeded ? metrics.succeeded
       : state.place == Place::failed  ? metrics.failed
                                       : metrics.cancelled);
  }
  for (auto next = endings.begin(); next != endings.end();) {
    const auto first = next;
    const BatchNumber batch = batch_of(*first);
    std::size_t bytes = 0;
    do {
      bytes += size_of(*next++);
    } while (next != endings.end() && batch_of(*next) == batch &&
             bytes + size_of(*next) <= ledger_.sizes().row_bytes);
    write({first, next}, batch == 0 ? 0 : log(batch, ids_of({first, next})), under.consumer(),
          under.release());
  }
}

void Outcomes::erase_output(Job job) {
  if (!job.state().large_output) return;
  outputs::erase(ledger_, job);
  chunks_.edit(job).large_output = false;
}

void Outcomes::reopen(Job job, OutcomeReader& reader) {
  reader.row(job).reopened_in = job.chunk;
  count(job, -1);
  erase_output(job);
  if (job.state().place == Place::failed) causes_.remove(job.id);
  chunks_.edit(job).outcome = 0;
}

void Outcomes::rewrite(OutcomeReader& reader) {
  for (const auto& [key, row] : reader.rows()) {
    if (row.reopened_in == nullptr) continue;
    std::deque<wire::Run> runs;
    std::vector<Ending> kept;
    for (const JobId id : row.ids) {
      if (const Job job{row.reopened_in, id}; job.state().final() && job.outcome_key() == key) {
        kept.push_back({job, &runs.emplace_back(reader.run(job))});
      }
    }
    ledger_.erase(Table::outcomes, numbered(key));
    write(kept, row.record.log(), row.record.consumer(), row.record.release());
  }
  reader.rows().clear();
}

Outcomes::LogEntry Outcomes::log_entry(BatchNumber batch, std::uint64_t position) {
  const auto row =
      ledger_.first(Table::batch_log, in_batch(batch, position), in_batch(batch, highest_number));
  if (!row || row->key != in_batch(batch, position)) Ledger::missing(Table::batch_log);
  const auto entry = Ledger::read<stored::Span>(*row);
  return {entry.since(), IdSet::decode(entry.ids())};
}

void Outcomes::purge(std::span<const Job> jobs) {
  if (jobs.empty()) return;
  outputs::read_ahead_erase(ledger_, jobs);
  std::bitset<most_chunk_jobs> rows;
  for (const Job job : jobs) {
    JobState& state = chunks_.edit(job);
    rows.set(state.outcome);
    erase_output(job);
    if (state.place == Place::failed) causes_.remove(job.id);
    state = {.part = state.part};
  }
  const Chunk& chunk = *jobs.front().chunk;
  for (const JobState& state : chunk.states) {
    if (state.final()) rows.reset(state.outcome);
  }
  for (std::size_t row = 0; row < chunk.states.size(); ++row) {
    if (rows[row]) ledger_.erase(Table::outcomes, numbered(chunk.first() + row));
  }
}

void Outcomes::purge_log_entry(BatchNumber number) {
  stored::Batch& batch = batches_.edit(number);
  batch.set_trimmed_log(batch.trimmed_log() + 1);
  ledger_.erase(Table::batch_log, in_batch(number, batch.trimmed_log()));
}

}  // namespace drainq::producer
