#include "producer/core/steps/step_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drainq::producer {
namespace {

constexpr std::uint32_t signal_rows = 1U << 20U;  // Added to a signal's number.
constexpr std::int64_t series_rows = std::int64_t{2} * signal_rows;
static_assert(limits::steps < signal_rows && limits::signals < signal_rows);

Key index_key(const stored::Steps& head, char kind, std::string_view name, std::int64_t number) {
  return {(sortable(head.series()) + kind).append(name), number};
}

Scan index_from(const stored::Steps& head, char kind, std::string_view name, std::int64_t from) {
  return {Table::step_index, index_key(head, kind, name, from),
          index_key(head, kind, name, highest_number)};
}

Key step_row(const stored::Steps& head, std::uint32_t number) {
  return {{}, StepRows::row_of(head, number)};
}

}  // namespace

std::int64_t StepRows::row_of(const Head& head, std::uint32_t number) {
  return (head.series() * series_rows) + number;
}

std::uint32_t StepRows::number_in(std::int64_t row) {
  return static_cast<std::uint32_t>(row % series_rows);
}

// ---- Reading ahead

void StepRows::read_ahead_heads(std::span<const Job> jobs) {
  if (!ledger_.remote()) return;
  read_ahead_heads(mapped(filtered(jobs, [](Job job) { return job.state().step_rows; }), &Job::id));
}

void StepRows::read_ahead_heads(std::span<const JobId> ids) {
  ledger_.read_ahead(filtered(ids, [&](JobId id) { return !heads_.contains(id); }),
                     [](JobId id) { return exactly(Table::steps, descending(id)); });
}

void StepRows::read_ahead(std::span<const Wanted> steps) {
  if (!ledger_.remote()) return;
  const std::vector<Wanted> wanted = filtered(steps, [&](const Wanted& each) {
    Chunk* chunk = jobs_.chunks.cached(each.job);
    return chunk != nullptr && Job{chunk, each.job}.state().step_rows;
  });
  read_ahead_heads(mapped(wanted, &Wanted::job));
  std::vector<Scan> scans;
  std::vector<std::string_view> batches;
  for (const auto& [job, name, call] : wanted) {
    const Head& own = *find_head(job);
    scans.push_back(exactly(Table::step_index, index_key(own, 'n', name, 0)));
    if (call == nullptr) continue;
    if (call->has_ahead_from())
      scans.push_back(page_rows(own, call->ahead_from(), ledger_.sizes()));
    if (!call->step().batch().empty()) batches.emplace_back(call->step().batch());
    if (own.signals() == own.taken_signals()) continue;
    for (const std::string& signal : call->step().signals()) {
      scans.push_back(index_from(own, 'm', signal, 0));
    }
  }
  ledger_.read_ahead(scans);
  // Then the steps and signals that the index leads to.
  std::vector<Scan> rows;
  for (const Scan& scan : scans) {
    const auto found = scan.table == Table::step_index ? ledger_.scan(scan) : std::vector<Row>{};
    if (found.empty()) continue;
    const Key& key = found[0].key;
    const std::int64_t number = key.number != 0
                                    ? signal_rows + key.number
                                    : Ledger::read<stored::Reference>(found[0]).number();
    const std::int64_t series = from_sortable(std::string_view{key.name}.substr(0, sizeof series));
    rows.push_back(exactly(Table::steps, {{}, (series * series_rows) + number}));
  }
  ledger_.read_ahead(std::move(rows));
  jobs_.batches.read_ahead_names(batches);
}

// The next step that each has to undo, and whether another follows.
void StepRows::read_ahead_undo(std::span<const JobId> ids) {
  std::vector<const Head*> heads = mapped(ids, [&](JobId id) { return find_head(id); });
  std::erase_if(heads, [](const Head* own) { return !own || own->phase() != Head::UNDOING; });
  ledger_.read_ahead(heads, [](const Head* own) {
    return index_from(*own, 'u', {}, -std::int64_t{own->cursor()});
  });
  std::vector<Scan> scans;
  for (const Head* own : heads) {
    const std::uint32_t number = previous_undo(*own, own->cursor()).number;
    scans.push_back(exactly(Table::steps, step_row(*own, number)));
    scans.push_back(index_from(*own, 'u', {}, 1 - std::int64_t{number}));
  }
  ledger_.read_ahead(std::move(scans));
}

// ---- Heads

const StepRows::Head* StepRows::find_head(JobId id) {
  if (const auto known = heads_.find(id); known != heads_.end()) return &known->second.head;
  const auto rows = ledger_.scan(exactly(Table::steps, descending(id)));
  if (rows.empty()) return nullptr;
  Head& loaded = heads_[id].head;
  Ledger::decode(rows[0], loaded);
  return &loaded;
}

const StepRows::Head& StepRows::head(Job job) {
  if (!job.state().step_rows) return Head::default_instance();
  const Head* found = find_head(job.id);
  if (found == nullptr) Ledger::missing(Table::steps);
  return *found;
}

StepRows::Head& StepRows::edit(JobId id) {
  if (find_head(id) == nullptr) Ledger::missing(Table::steps);
  Entry& entry = heads_.at(id);
  if (!std::exchange(entry.dirty, true)) dirty_.push_back(id);
  return entry.head;
}

StepRows::Head& StepRows::open(Job job) {
  if (!job.state().step_rows) {
    meta_.require(Feature::steps);
    jobs_.chunks.edit(job).step_rows = true;
    Head& made = heads_[job.id].head;
    made.set_series(meta_.new_batch());
    if (!job.single()) made.set_parent(jobs_.batches.get(job.batch()).parent());
  }
  return edit(job.id);
}

// ---- Steps

bool StepRows::is_forgotten(const Head& head, std::uint32_t number) {
  const auto& bounds = head.forgotten();
  const auto next = std::ranges::lower_bound(bounds, number);
  return next != bounds.end() && (*next == number || (next - bounds.begin()) % 2 == 1);
}

StepRows::Found StepRows::find(Job job, std::string_view name) {
  if (!job.state().stepped) return {};
  const Head& own = head(job);
  const auto row = ledger_.find<stored::Reference>(Table::step_index, index_key(own, 'n', name, 0));
  if (!row) return {};
  const auto number = static_cast<std::uint32_t>(row->number());
  return {number, is_forgotten(own, number) ? wire::Step{} : get(own, number)};
}

wire::Step StepRows::get(const Head& head, std::uint32_t number) {
  return ledger_.get<wire::Step>(Table::steps, step_row(head, number));
}

Scan StepRows::page_rows(const Head& head, std::uint32_t from, const Sizes& sizes) {
  return {Table::steps, step_row(head, std::min(from, signal_rows)),
          step_row(head, head.last_step()), 2 * sizes.row_jobs, 4 * sizes.row_bytes};
}

std::uint32_t StepRows::page(const Head& head, std::uint32_t from,
                             google::protobuf::RepeatedPtrField<wire::Step>& out) {
  std::uint32_t next = head.last_step() + 1;
  for (const Row& row : ledger_.scan(page_rows(head, from, ledger_.sizes()))) {
    next = number_in(row.key.number) + 1;
    if (!is_forgotten(head, next - 1)) Ledger::decode(row, *out.Add());
  }
  return next;
}

void StepRows::check_room(Job job) {
  if (head(job).last_step() < limits::steps) return;
  throw UsageError{fmt::format("job {} has had {} steps, which is the limit: go on in a new job",
                               job.id, limits::steps)};
}

std::uint32_t StepRows::add(Job job, const wire::Step& step, BatchNumber children) {
  Head& own = open(job);
  const std::uint32_t number = own.last_step() + 1;
  own.set_last_step(number);
  put(own, number, step);
  ledger_.put_number(Table::step_index, index_key(own, 'n', step.name(), 0), number);
  if (children != 0) {
    own.set_has_children(true);
    ledger_.put_number(Table::step_index, index_key(own, 'c', {}, number), children);
  }
  if (!step.undo().empty()) {
    own.set_has_undo(true);
    ledger_.put_bytes(Table::step_index, index_key(own, 'u', {}, -std::int64_t{number}), {});
  }
  if (step.kind() != wire::Step::CHILDREN) own.set_since(meta_.now());

  // Failures and crashes count from the last new step.
  if (!job.state().stepped || job.state().attempts != 0) {
    jobs_.chunks.edit(job).stepped = true;
    jobs_.chunks.edit(job).attempts = 0;
  }
  if (const std::uint64_t lease = raw(job.state().lease->token); own.lease() != lease) {
    own.set_lease(lease);
    if (stored::History history = jobs_.histories.get(job); history.crashes() != 0) {
      history.clear_crashes();
      jobs_.histories.put(job, history);
    }
  }
  return number;
}

void StepRows::put(const Head& head, std::uint32_t number, const wire::Step& step) {
  ledger_.put(Table::steps, step_row(head, number), step);
}

void StepRows::forget_from(Job job, std::uint32_t number) {
  Head& own = edit(job.id);
  auto& bounds = *own.mutable_forgotten();
  bounds.erase(std::ranges::lower_bound(bounds, number), bounds.end());
  bounds.Add(number);
  bounds.Add(own.last_step());
}

StepRows::Listed StepRows::next_children(const Head& head, std::uint32_t from) {
  if (!head.has_children()) return {};
  const auto rows = ledger_.scan(index_from(head, 'c', {}, from));
  if (rows.empty()) return {};
  return {static_cast<std::uint32_t>(rows[0].key.number),
          Ledger::read<stored::Reference>(rows[0]).number()};
}

StepRows::Listed StepRows::previous_undo(const Head& head, std::uint32_t to) {
  if (!head.has_undo()) return {};
  const auto rows = ledger_.scan(index_from(head, 'u', {}, -std::int64_t{to}));
  return {rows.empty() ? 0 : static_cast<std::uint32_t>(-rows[0].key.number)};
}

// ---- Signals

Scan StepRows::once_row(const Head& head, std::string_view once) {
  const auto hash = static_cast<std::int64_t>(hash_of(once) / 2);
  return exactly(Table::step_index, index_key(head, 'o', {}, hash));
}

void StepRows::add_signal(Job job, const wire::Signal& signal) {
  Head& own = open(job);
  own.set_signals(own.signals() + 1);
  stored::Signal record;
  record.set_value(signal.value());
  record.set_since(meta_.now());
  ledger_.put(Table::steps, step_row(own, signal_rows + own.signals()), record);
  ledger_.put_bytes(Table::step_index, index_key(own, 'm', signal.name(), own.signals()), {});
  if (!signal.once().empty()) {
    ledger_.put_bytes(Table::step_index, once_row(own, signal.once()).from, {});
  }
  note_event(job, Awaits::signal);
}

bool StepRows::take_signal(Job job, wire::Step& wait) {
  const Head& own = head(job);
  if (own.signals() == own.taken_signals()) return false;
  const std::string* name = nullptr;
  std::uint32_t oldest = UINT32_MAX;
  for (const std::string& each : wait.signals()) {
    const auto rows = ledger_.scan(index_from(own, 'm', each, 0));
    if (rows.empty() || rows[0].key.number >= oldest) continue;
    oldest = static_cast<std::uint32_t>(rows[0].key.number);
    name = &each;
  }
  if (name == nullptr) return false;
  const Key key = step_row(own, signal_rows + oldest);
  auto signal = ledger_.get<stored::Signal>(Table::steps, key);
  if (signal.since() > wait.due()) return false;
  ledger_.erase(Table::steps, key, signal.value().size());
  ledger_.erase(Table::step_index, index_key(own, 'm', *name, oldest));
  edit(job.id).set_taken_signals(own.taken_signals() + 1);
  wait.set_signal(*name);
  wait.set_result(std::move(*signal.mutable_value()));
  return true;
}

// A signal of any name wakes the job: its code may have changed, and wait for that name now.
void StepRows::note_event(Job job, Awaits event) {
  Head& own = edit(job.id);
  own.set_events(own.events() + 1);
  if (job.waiting() && job.state().awaits >= event && job.state().time > meta_.now()) {
    backlog_.postpone_start(job, meta_.now());
  }
}

// ---- The end

std::array<Scan, 2> StepRows::rows_left(const Head& head) const {
  const std::size_t most = ledger_.sizes().row_jobs;
  return {Scan{Table::steps, step_row(head, 0), step_row(head, series_rows - 1), most,
               highest_number, true},
          Scan{Table::step_index, index_key(head, 'a', {}, 0), index_key(head, 'z', {}, 0), most,
               highest_number, true}};
}

bool StepRows::erase(JobId id) {
  for (const Scan& scan : rows_left(*find_head(id))) {
    const std::vector<Row> rows = ledger_.scan(scan);
    for (const Row& row : rows) ledger_.erase(scan.table, row.key, row.size);
    if (rows.size() == scan.max_rows) return false;
  }
  ledger_.erase(Table::steps, descending(id));
  heads_.erase(id);
  return true;
}

void StepRows::flush() {
  for (const JobId id : std::exchange(dirty_, {})) {
    const auto entry = heads_.find(id);
    if (entry == heads_.end()) continue;  // It was erased.
    entry->second.dirty = false;
    ledger_.put(Table::steps, descending(id), entry->second.head);
  }
  if (heads_.size() > ledger_.sizes().cached_records) heads_.clear();
}

}  // namespace drainq::producer
