#include "producer/core/jobs/format_1.h"

#include "producer/core/ledger/id_set.h"
#include "producer/core/ledger/keys.h"

namespace drainq::producer::format_1 {

void derive_states(Ledger& ledger, Chunk& chunk) {
  const auto keys_of = [&](Table table, Key from, Key to) {
    return ledger.scan(
        {table, std::move(from), std::move(to), most_chunk_jobs, highest_number, true});
  };
  const Key first = numbered(chunk.first());
  const Key last = numbered(chunk.last());
  const auto state_of = [&](std::int64_t job) -> JobState& {
    return chunk.states.at(job - first.number);
  };
  const auto batch = ledger.get<stored::Batch>(Table::batches, descending(chunk.record->batch()));

  std::int64_t next = first.number;
  for (JobState& state : chunk.states) state.place = Place::succeeded;
  for (const Row& row : keys_of(Table::outcomes, first, last)) {
    for (; next <= row.key.number; ++next) {
      state_of(next).outcome = static_cast<std::uint16_t>(row.key.number - first.number);
    }
    if (batch.cancelled() == 0) continue;
    const auto outcomes = ledger.get<stored::Outcomes>(Table::outcomes, row.key);
    std::int64_t job = next - outcomes.runs_size();
    for (const wire::Run& run : outcomes.runs()) {
      if (run.end() == wire::Run::CANCELLED) state_of(job).place = Place::cancelled;
      ++job;
    }
  }
  if (batch.failed() > 0) {
    for (const Row& row :
         keys_of(Table::failures, descending(chunk.last()), descending(chunk.first()))) {
      state_of(-row.key.number).place = Place::failed;
    }
  }
  const auto histories = keys_of(Table::histories, first, last);
  for (const Row& row : histories) state_of(row.key.number).history = true;
  if (histories.empty()) return;
  for (const Row& row : keys_of(Table::checkpoints, first, last)) {
    state_of(row.key.number).checkpoint = true;
  }
}

void convert(stored::Lease& lease) {
  if (lease.flags().empty()) return;
  IdSet held;
  IdSet cancelled;
  JobId job = lease.first();
  for (const char flags : lease.flags()) {
    if ((flags & 1) != 0) held.insert(job);
    if ((flags & 2) != 0) cancelled.insert(job);
    ++job;
  }
  held.encode(*lease.mutable_ids());
  cancelled.encode(*lease.mutable_cancelled());
  lease.clear_flags();
}

NameTable::NameTable(Ledger& ledger, Table table)
    : ledger_(ledger), table_(table), in_use_(!ledger.scan({.table = table}).empty()) {}

void NameTable::foresee(const std::vector<std::string>& names) {
  std::vector<Scan> scans;
  scans.reserve(names.size());
  for (const std::string& name : names) scans.push_back(exactly(table_, named(name)));
  ledger_.foresee(std::move(scans));
}

std::int64_t NameTable::find(const std::string& name) {
  if (!in_use_) return 0;
  return ledger_.find<stored::Reference>(table_, named(name))
      .value_or(stored::Reference{})
      .number();
}

void NameTable::remove(const std::string& name, std::int64_t number) {
  if (find(name) == number) ledger_.erase(table_, named(name));
}

}  // namespace drainq::producer::format_1
