#include "producer/core/schedules/schedule_rows.h"

#include <algorithm>
#include <set>
#include <utility>

#include "producer/core/ledger/keys.h"
#include "producer/core/schedules/zones.h"

namespace drainq::producer {
namespace {

constexpr char wake_index = 'w';
constexpr char overdue_index = 'o';
constexpr char endings_kind = 'e';
constexpr std::size_t time_key_bytes = 1 + sizeof(std::int64_t);
constexpr std::size_t step_schedules = 2048;

Key time_key(char kind, std::int64_t time, const std::string& name = {}) {
  return named(kind + sortable(time) + name);
}

Scan next_endings() {
  return {Table::schedule_times, named({endings_kind}), named({endings_kind}, highest_number)};
}

Scan rows_of_schedule(const std::string& name, ScheduleRows::Part part) {
  return {Table::schedules, named(name), named(name, static_cast<std::uint64_t>(part)), 2};
}

Schedule read_schedule(std::span<const Row> rows) {
  if (rows.front().key.number != 0) Ledger::missing(Table::schedules);
  Schedule schedule{rows.front().key.name, Ledger::read<stored::Schedule>(rows.front())};
  if (rows.size() > 1) Ledger::decode(rows[1], schedule.spec);
  schedule.wake_key = schedule.state.wake_at();
  schedule.overdue_key = schedule.state.overdue() ? schedule.state.unmet_at() : 0;
  return schedule;
}

std::string indexed_name(const Row& row) {
  Ledger::verify(row);
  return row.key.name.substr(time_key_bytes);
}

}  // namespace

ScheduleRows::ScheduleRows(Ledger& ledger, Meta& meta) : ledger_(ledger), meta_(meta) {
  if (!meta.uses(Feature::schedules)) return;
  header_ = ledger.find<stored::Schedules>(Table::schedule_times, {}).value_or(header_);
  next_wake_ = lowest_number;
  has_endings_ = !ledger.scan(next_endings()).empty();
}

void ScheduleRows::read_ahead(std::span<const std::string> names, Part part) {
  ledger_.read_ahead(names, [&](const std::string& name) { return rows_of_schedule(name, part); });
}

std::optional<Schedule> ScheduleRows::find(const std::string& name, Part part) {
  const auto rows = ledger_.scan(rows_of_schedule(name, part));
  if (rows.empty()) return std::nullopt;
  if (part == Part::whole && rows.size() < 2) Ledger::missing(Table::schedules);
  return read_schedule(rows);
}

std::vector<Schedule> ScheduleRows::load(std::span<const std::string> names) {
  read_ahead(names);
  std::vector<Schedule> schedules;
  Budget{ledger_, 2}.work_through(names, [&](const std::string& name) {
    auto schedule = find(name);
    if (!schedule) Ledger::missing(Table::schedules);
    schedules.push_back(std::move(*schedule));
  });
  return schedules;
}

ScheduleRows::Page ScheduleRows::page(const std::string& cursor) {
  constexpr std::size_t page_schedules = 1000;
  const Scan scan{.table = Table::schedules,
                  .from = named(cursor, 2),
                  .max_rows = 2 * std::min(ledger_.sizes().step_jobs, page_schedules)};
  const auto rows = ledger_.scan(scan);
  Page page;
  std::size_t bytes = 0;
  for (const Row& row : rows) bytes += row.size;
  for (std::size_t i = 0; i + 1 < rows.size(); i += 2) {
    page.schedules.push_back(read_schedule(std::span{rows}.subspan(i, 2)));
  }
  if (rows.size() >= scan.max_rows || bytes >= scan.max_bytes) {
    page.cursor = page.schedules.back().name;
  }
  return page;
}

std::vector<Schedule> ScheduleRows::take_due(std::int64_t time) {
  in_burst_ = false;
  // Once the last schedule is gone, so are the names that it left behind.
  if (header_.count() == 0) time = highest_number - 1;
  if (next_wake_ > time) return {};
  write_wakes();
  const auto first = ledger_.first(Table::schedule_times, time_key(wake_index, next_wake_));
  next_wake_ = first ? time_in(first->key) : highest_number;
  if (next_wake_ > time) return {};

  const std::size_t most = std::min(ledger_.sizes().step_jobs, step_schedules);
  std::vector<std::string> names;
  std::vector<std::int64_t> times;
  for (const Row& row : ledger_.scan({Table::schedule_times, first->key,
                                      time_key(wake_index, time + 1), most, 64 * limits::kib})) {
    if (names.size() >= most) break;
    const auto record = Ledger::read<stored::Payloads>(row);
    names.insert(names.end(), record.payloads().begin(), record.payloads().end());
    times.resize(names.size(), time_in(row.key));
    ledger_.erase(Table::schedule_times, row.key);
  }
  in_burst_ = names.size() >= most;
  read_ahead(names);
  std::vector<Schedule> due;
  std::set<std::string_view> taken;
  const Budget budget{ledger_, 2};
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i > 0 && budget.spent()) {
      wake(names[i], times[i]);
    } else if (auto schedule = find(names[i]);
               schedule && schedule->wake_key == times[i] && taken.insert(names[i]).second) {
      schedule->wake_key = 0;
      due.push_back(std::move(*schedule));
    }
  }
  return due;
}

std::vector<std::string> ScheduleRows::longest_overdue(std::size_t count) {
  if (header_.count() == 0) return {};
  const auto rows = ledger_.scan({Table::schedule_times, time_key(overdue_index, lowest_number),
                                  time_key(overdue_index, highest_number), count});
  return mapped(rows, indexed_name);
}

void ScheduleRows::define(const Schedule& schedule, bool is_new) {
  meta_.require(Feature::schedules);
  if (schedule.spec.options().at_most_once()) meta_.require(Feature::steps);
  if (header_.count() == 0) edit_header().set_zone_files(no_zone_in_use);
  if (is_new) edit_header().set_count(header_.count() + 1);
  ledger_.put(Table::schedules, named(schedule.name, 1), schedule.spec);
}

void ScheduleRows::note_zone(const Schedule& schedule) {
  if (header_.zone_files() == no_zone_in_use && !schedule.spec.tz().empty()) {
    edit_header().set_zone_files(zone_files_stamp());
  }
}

void ScheduleRows::wake(const std::string& name, std::int64_t time) {
  unwritten_[time].push_back(name);
  next_wake_ = std::min(next_wake_, time);
}

// Such a row can only replace one that is the same.
void ScheduleRows::put_hashed(std::string name, const std::string& bytes) {
  const std::uint64_t number = (hash_of(bytes) / 2) | 1U;
  ledger_.put_bytes(Table::schedule_times, named(std::move(name), number), bytes);
}

void ScheduleRows::defer_endings(const IdSet& jobs) {
  stored::Ids record;
  jobs.encode(*record.mutable_ids());
  put_hashed({endings_kind}, record.SerializeAsString());
  has_endings_ = true;
}

std::vector<JobId> ScheduleRows::take_endings() {
  if (!has_endings_) return {};
  const auto rows = ledger_.scan(next_endings());
  has_endings_ = !rows.empty();
  if (rows.empty()) return {};
  ledger_.erase(Table::schedule_times, rows[0].key);
  return Ledger::ids_in(rows[0]).all();
}

void ScheduleRows::write_wakes() {
  const std::size_t most = (std::min(ledger_.sizes().step_jobs, step_schedules) / 8) + 1;
  for (const auto& [time, names] : std::exchange(unwritten_, {})) {
    for (std::size_t from = 0; from < names.size(); from += most) {
      stored::Payloads record;
      for (std::size_t i = from; i < std::min(from + most, names.size()); ++i) {
        record.add_payloads(names[i]);
      }
      put_hashed(time_key(wake_index, time).name, record.SerializeAsString());
    }
  }
}

void ScheduleRows::index_overdue(Schedule& schedule, std::int64_t time) {
  const std::int64_t old = std::exchange(schedule.overdue_key, time);
  if (old == time) return;
  if (old != 0) ledger_.erase(Table::schedule_times, time_key(overdue_index, old, schedule.name));
  if (time != 0) {
    ledger_.put_bytes(Table::schedule_times, time_key(overdue_index, time, schedule.name), {});
  }
}

void ScheduleRows::put(Schedule& schedule) {
  const stored::Schedule& state = schedule.state;
  if (std::exchange(schedule.wake_key, state.wake_at()) != state.wake_at() &&
      state.wake_at() != 0) {
    wake(schedule.name, state.wake_at());
  }
  index_overdue(schedule, state.overdue() ? state.unmet_at() : 0);
  ledger_.put(Table::schedules, named(schedule.name), state);
  note_zone(schedule);
  if (meta_.unix_ms() > header_.latest_at()) edit_header().set_latest_at(meta_.unix_ms());
}

void ScheduleRows::erase(Schedule& schedule) {
  index_overdue(schedule, 0);
  ledger_.erase(Table::schedules, named(schedule.name));
  ledger_.erase(Table::schedules, named(schedule.name, 1), schedule.spec.payload().size());
  edit_header().set_count(header_.count() - 1);
}

stored::Schedules& ScheduleRows::edit_header() {
  dirty_ = true;
  return header_;
}

void ScheduleRows::flush() {
  write_wakes();
  if (!std::exchange(dirty_, false)) return;
  if (header_.count() > 0) return ledger_.put(Table::schedule_times, {}, header_);
  header_.Clear();
  ledger_.erase(Table::schedule_times, {});
}

}  // namespace drainq::producer
