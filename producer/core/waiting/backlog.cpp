#include "producer/core/waiting/backlog.h"

#include <algorithm>
#include <set>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

std::string lane_of(const Segment& segment) {
  return within(segment.queue(), sortable(-std::int64_t{segment.options().priority()}));
}

std::string group_of(const Segment& segment) {
  return within(segment.queue(), segment.options().group());
}

Table runnable_table(bool suspect) { return suspect ? Table::suspects : Table::ready; }

Span span_of(const Row& row) {
  const auto record = Ledger::read<stored::Span>(row);
  return {record.first(), static_cast<JobId>(row.key.number), record.history(), record.suspect(),
          record.since()};
}

}  // namespace

void Backlog::count(Table table, const Segment& segment, std::int64_t change) {
  stored::Queue& queue = queues_.edit(queues_.get(segment.queue()));
  if (table == Table::ready) queue.set_ready(queue.ready() + change);
  if (table == Table::suspects) queue.set_suspects(queue.suspects() + change);
  if (table == Table::delayed) queue.set_delayed(queue.delayed() + change);
  if (table == Table::groups) queue.set_grouped(queue.grouped() + change);
}

void Backlog::write(Table table, const std::string& name, const Span& span) {
  stored::Span record;
  record.set_first(span.first);
  record.set_history(span.history);
  record.set_suspect(span.suspect);
  record.set_since(span.since);
  ledger_.put(table, named(name, span.last), record);
}

void Backlog::insert(Table table, const std::string& name, const Segment& segment,
                     const Span& span) {
  write(table, name, span);
  count(table, segment, static_cast<std::int64_t>(span.size()));
}

// Takes `first` to `last` out of the row that holds `span`.
void Backlog::carve(Table table, const std::string& name, const Segment& segment, const Span& span,
                    JobId first, JobId last) {
  if (first > span.first) write(table, name, span.cut(span.first, first - 1));
  if (last < span.last) {
    write(table, name, span.cut(last + 1, span.last));
  } else {
    ledger_.erase(table, named(name, span.last));
  }
  count(table, segment, -static_cast<std::int64_t>(last - first + 1));
}

void Backlog::admit(const Segment& segment, Span span) {
  span.since = std::max(segment.due(), meta_.now());
  if (segment.options().group().empty()) return schedule(segment, span);

  const std::string group = group_of(segment);
  if (!ledger_.first(Table::groups, named(group), named(group))) {
    ledger_.put(Table::groups, named(group), stored::Span{});
    schedule(segment, span.cut(span.first, span.first));
    ++span.first;
  }
  if (span.first <= span.last) insert(Table::groups, group, segment, span);
}

void Backlog::schedule(const Segment& segment, const Span& span) {
  if (span.since > meta_.now()) {
    next_due_ = std::min(next_due_, span.since);
    return insert(Table::delayed, sortable(span.since), segment, span);
  }
  Queue& queue = queues_.get(segment.queue());
  const Key key = named(lane_of(segment), span.last);
  Key& floor = queue.floors[span.suspect ? 1 : 0];
  const bool alone = (span.suspect ? queue.record.suspects() : queue.record.ready()) == 0;
  if (alone || key < floor) floor = key;
  insert(runnable_table(span.suspect), key.name, segment, span);
}

void Backlog::release_group(const Segment& segment) {
  if (segment.options().group().empty()) return;
  const std::string group = group_of(segment);
  const auto row = ledger_.first(Table::groups, named(group, 1), named(group, highest_number));
  if (!row) return ledger_.erase(Table::groups, named(group));

  const Span behind = span_of(*row);
  const SegmentPtr next = segments_.get(behind.first);
  carve(Table::groups, group, *next, behind, behind.first, behind.first);
  Span holder = behind.cut(behind.first, behind.first);
  holder.since = std::max(holder.since, meta_.now());
  schedule(*next, holder);
}

void Backlog::promote_due() {
  const Budget budget{ledger_};
  Key from{sortable(next_due_), lowest_number};
  while (next_due_ <= meta_.now() && !budget.spent()) {
    constexpr std::size_t page = 64;
    const auto rows = ledger_.scan({.table = Table::delayed, .from = from, .max_rows = page});
    if (rows.empty()) next_due_ = highest_number;
    for (const Row& row : rows) {
      const Span span = span_of(row);
      next_due_ = span.since;
      if (next_due_ > meta_.now()) return;
      const SegmentPtr segment = segments_.get(span.first);
      carve(Table::delayed, row.key.name, *segment, span, span.first, span.last);
      schedule(*segment, span);
      from = after(row.key);
    }
  }
}

Span Backlog::front(Queue& queue, bool suspect) {
  Key& floor = queue.floors[suspect ? 1 : 0];
  const auto row = ledger_.first(runnable_table(suspect), floor, end_of_queue(queue.name));
  if (!row) Ledger::missing(runnable_table(suspect));
  floor = row->key;
  return span_of(*row);
}

void Backlog::pop(const Segment& segment, const Span& span, JobId last) {
  carve(runnable_table(span.suspect), lane_of(segment), segment, span, span.first, last);
}

std::vector<Backlog::Removed> Backlog::remove(const Segment& segment, JobId first, JobId last) {
  std::vector<Removed> removed;
  const auto remove_from = [&](Table table, const std::string& name) {
    ledger_.for_each(table, named(name, first), named(name, segment.last()), [&](const Row& row) {
      const Span span = span_of(row);
      if (span.first > last) return;
      const Span part = span.cut(std::max(first, span.first), std::min(last, span.last));
      carve(table, name, segment, span, part.first, part.last);
      removed.push_back({part, table != Table::groups});
      if (table == Table::ready && span.first < first) {
        Key& floor = queues_.get(segment.queue()).floors[0];
        floor = std::min(floor, named(name, first - 1));
      }
    });
  };

  const stored::Queue& queue = queues_.get(segment.queue()).record;
  if (queue.grouped() > 0) remove_from(Table::groups, group_of(segment));
  if (queue.ready() > 0) remove_from(Table::ready, lane_of(segment));
  if (queue.suspects() > 0) remove_from(Table::suspects, lane_of(segment));
  if (queue.delayed() > 0) {
    std::set<std::int64_t> dues{segment.due()};
    ledger_.for_each(Table::histories, numbered(first), numbered(last), [&](const Row& row) {
      dues.insert(Ledger::read<stored::History>(row).due());
    });
    for (const std::int64_t due : dues) {
      if (due >= next_due_) remove_from(Table::delayed, sortable(due));
    }
  }
  return removed;
}

bool Backlog::behind_group(const Segment& segment, JobId job) {
  const std::string group = group_of(segment);
  const auto row = ledger_.first(Table::groups, named(group, job), named(group, segment.last()));
  return row && span_of(*row).first <= job;
}

std::optional<std::int64_t> Backlog::oldest_ready(const Queue& queue) {
  constexpr int priorities = 32;
  std::optional<std::int64_t> oldest;
  for (const bool suspect : {false, true}) {
    if ((suspect ? queue.record.suspects() : queue.record.ready()) == 0) continue;
    Key from = queue.floors[suspect ? 1 : 0];
    for (int lane = 0; lane < priorities; ++lane) {
      const auto row = ledger_.first(runnable_table(suspect), from, end_of_queue(queue.name));
      if (!row) break;
      oldest = std::min(oldest.value_or(highest_number), span_of(*row).since);
      from = named(row->key.name, highest_number);
    }
  }
  return oldest;
}

}  // namespace drainq::producer
