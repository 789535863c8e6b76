#include "producer/core/waiting/timers.h"

#include <algorithm>
#include <iterator>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

constexpr std::size_t timer_wave_rows = 1024;  // Their chunks are read together.

}  // namespace

std::string Timers::name(std::int64_t time) const {
  return static_cast<char>(kind_) + sortable(time);
}

void Timers::set(Job job) {
  unwritten_[{time_of(job), job.chunk->first()}].insert(job.id);
  next_ = std::min(next_, time_of(job));
}

Scan Timers::rows_near(Job job) const {
  const std::string at = name(time_of(job));
  return {Table::timers, named(at, job.chunk->first()), named(at, job.chunk->last()),
          most_chunk_jobs};
}

void Timers::read_ahead_clear(std::span<const Job> jobs) {
  if (!ledger_.remote()) return;
  ledger_.read_ahead_in_order(mapped(jobs, [&](Job job) { return rows_near(job); }));
}

void Timers::clear(Job job) {
  if (!discard(job)) Ledger::missing(Table::timers);
}

bool Timers::discard(Job job) {
  IdSet& ids = unwritten_[{time_of(job), job.chunk->first()}];
  if (ids.erase(job.id)) return true;
  for (const Row& row : ledger_.scan(rows_near(job))) {
    for (const JobId id : Ledger::ids_in(row).all()) ids.insert(id);
    ledger_.erase(Table::timers, row.key);
  }
  return ids.erase(job.id);
}

std::vector<Timers::Due> Timers::rows_until(std::int64_t time, std::size_t most) {
  std::vector<Due> found;
  if (next_ > time) return found;
  flush();
  const Key from = named(name(next_));
  const auto first =
      ledger_.first(Table::timers, from, named(name(highest_number), highest_number));
  next_ = first ? time_in(first->key) : highest_number;
  if (next_ > time) return found;

  std::size_t jobs = 0;
  for (const Row& row :
       ledger_.scan({Table::timers, first->key, named(name(time), highest_number), most})) {
    if (jobs >= ledger_.sizes().step_jobs) break;
    found.push_back({row.key, Ledger::ids_in(row).all()});
    jobs += found.back().ids.size();
  }
  return found;
}

void Timers::read_ahead_chunks(std::span<const Due> rows) {
  chunks_.read_ahead(mapped(rows, [](const Due& row) -> JobId { return row.key.number; }));
}

std::vector<Timers::Due> Timers::due(std::int64_t time) {
  constexpr std::size_t local_rows = 8;  // A busy turn takes no more, and another read is cheap.
  std::vector<Due> rows = rows_until(time, ledger_.remote() ? timer_wave_rows : local_rows);
  read_ahead_chunks(rows);
  return rows;
}

std::vector<Job> Timers::take_due(std::int64_t time, const Budget& budget) {
  std::vector<Due> rows = rows_until(time, ledger_.sizes().step_jobs);
  if (rows.empty()) return {};
  // By id from the earliest row on, and then round, so that none is put off for ever.
  const auto earliest = static_cast<JobId>(rows.front().key.number);
  std::ranges::sort(rows, {},
                    [&](const Due& row) { return static_cast<JobId>(row.key.number) - earliest; });
  std::vector<Job> jobs;
  for (std::size_t i = 0; i < rows.size() && (i == 0 || !budget.spent()); ++i) {
    if (i % timer_wave_rows == 0) {
      read_ahead_chunks(std::span{rows}.subspan(i, std::min(timer_wave_rows, rows.size() - i)));
    }
    std::ranges::copy(take(rows[i]), std::back_inserter(jobs));
  }
  return jobs;
}

std::vector<Job> Timers::take(const Due& row) {
  ledger_.erase(Table::timers, row.key);
  std::vector<Job> jobs;
  jobs.reserve(row.ids.size());
  for (const JobId id : row.ids) {
    if (const Job job = chunks_.find(id)) jobs.push_back(job);
  }
  ledger_.charge(jobs.size() * sizeof(JobState));
  return jobs;
}

// A job has one timer of a kind at most, so its id is the key of no other row.
void Timers::flush() {
  for (const auto& [place, ids] : std::exchange(unwritten_, {})) {
    if (!ids.empty()) ledger_.put_ids(Table::timers, named(name(place.first), ids.back()), ids);
  }
}

}  // namespace drainq::producer
