#include "producer/core/ledger/id_lists.h"

#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

Scan page_for(const std::string& name, JobId id) {
  return {Table::list_pages, named(name, id), named(name, highest_number)};
}

}  // namespace

void IdLists::read_ahead(std::span<const Visit> visits) {
  std::vector<Scan> scans;
  for (const auto& [name, id, wanted] : visits) {
    if (!cache_.contains(name)) scans.push_back(exactly(Table::lists, named(name)));
  }
  ledger_.read_ahead(std::exchange(scans, {}));
  for (const auto& [name, id, wanted] : visits) {
    const List& list = get(name);
    if (id == 0 ? list.front_.size() < wanted && list.paged_ > 0 : list.in_pages(id)) {
      scans.push_back(page_for(name, std::max(id, list.low_)));
    }
  }
  ledger_.read_ahead(std::move(scans));
}

IdLists::List& IdLists::get(const std::string& name) {
  if (const auto cached = cache_.find(name); cached != cache_.end()) return cached->second;
  const auto record = ledger_.find<stored::List>(Table::lists, named(name));
  auto& [key, list] = *cache_.try_emplace(name).first;
  list.name_ = &key;
  if (record) {
    list.front_ = IdSet::decode(record->front());
    list.back_ = IdSet::decode(record->back());
    list.paged_ = record->paged();
    list.low_ = record->low();
    list.high_ = record->high();
    list.held_ = record->held();
    list.mark_ = record->mark();
    list.stored_ = true;
  }
  return list;
}

IdLists::List* IdLists::first(const std::string& from, const std::string& end) {
  if (const auto cached = cache_.find(from); cached != cache_.end() && cached->second.exists()) {
    return &cached->second;
  }
  for (List* list : std::exchange(came_or_went_, {})) {
    if (list->exists() != list->stored_) write(*list);
  }
  const auto row = ledger_.first(Table::lists, named(from), Key{end, lowest_number});
  return row ? &get(row->key.name) : nullptr;
}

void IdLists::edit(List& list, bool existed) {
  if (!std::exchange(list.dirty_, true)) dirty_.push_back(&list);
  if (existed != list.exists()) came_or_went_.push_back(&list);
}

IdSet& IdLists::home_of(List& list, JobId id) {
  if (list.paged_ == 0) {
    if (!list.back_.empty()) return id >= list.back_.front() ? list.back_ : list.front_;
    const bool full = list.front_.runs() >= page_runs_;
    return full && id > list.front_.back() ? list.back_ : list.front_;
  }
  if (!list.in_pages(id)) return id < list.low_ ? list.front_ : list.back_;
  if (!list.page_ || id < list.page_->from || id > list.page_->key) {
    close_page(list);
    const auto rows = ledger_.scan(page_for(list.name(), id));
    list.page_ = rows.empty() ? List::Page{id, list.high_}
                              : List::Page{id, static_cast<JobId>(rows[0].key.number),
                                           Ledger::ids_in(rows[0])};
  }
  return list.page_->ids;
}

void IdLists::insert(List& list, JobId id) {
  const bool existed = list.exists();
  home_of(list, id).insert(id);
  if (list.in_pages(id)) ++list.paged_;
  edit(list, existed);
}

void IdLists::remove(List& list, JobId id) {
  if (!home_of(list, id).erase(id)) Ledger::missing(Table::lists);
  if (list.in_pages(id) && --list.paged_ == 0) close_page(list);
  edit(list, true);
}

void IdLists::hold(List& list, bool held) {
  const bool existed = list.exists();
  list.held_ = held;
  edit(list, existed);
}

void IdLists::set_mark(List& list, std::int64_t mark) {
  list.mark_ = mark;
  edit(list, list.exists());
}

void IdLists::peek(List& list, std::vector<JobId>& out, std::size_t most) {
  const std::uint64_t wanted = std::min<std::uint64_t>(most - out.size(), list.size());
  while (list.front_.size() < wanted) refill(list);
  list.front_.copy_to(out, most);
}

// Moves the next ids to the front.
void IdLists::refill(List& list) {
  edit(list, true);
  if (list.paged_ == 0) return list.front_.append(list.back_.take_runs(page_runs_));
  close_page(list);
  const auto rows = ledger_.scan(page_for(list.name(), list.low_));
  if (rows.empty()) Ledger::missing(Table::list_pages);
  const IdSet ids = Ledger::ids_in(rows[0]);
  ledger_.erase(Table::list_pages, rows[0].key);
  list.front_.append(ids);
  list.paged_ -= ids.size();
  list.low_ = rows[0].key.number + 1;
}

void IdLists::write_page(List& list, JobId key, const IdSet& ids) {
  if (ids.empty()) return ledger_.erase(Table::list_pages, named(list.name(), key));
  ledger_.put_ids(Table::list_pages, named(list.name(), key), ids);
}

void IdLists::close_page(List& list) {
  if (!list.page_) return;
  while (list.page_->ids.runs() > 2 * page_runs_) {
    const IdSet lower = list.page_->ids.take_runs(page_runs_);
    write_page(list, lower.back(), lower);
  }
  write_page(list, list.page_->key, list.page_->ids);
  list.page_.reset();
}

// `ids` lie outside the pages that there are.
void IdLists::add_page(List& list, const IdSet& ids) {
  write_page(list, ids.back(), ids);
  list.low_ = list.paged_ == 0 ? ids.front() : std::min(list.low_, ids.front());
  list.high_ = list.paged_ == 0 ? ids.back() : std::max(list.high_, ids.back());
  list.paged_ += ids.size();
}

void IdLists::write(List& list) {
  close_page(list);
  if (list.front_.runs() > 3 * page_runs_) {
    IdSet rest = std::exchange(list.front_, {});
    list.front_ = rest.take_runs(page_runs_);
    while (!rest.empty()) add_page(list, rest.take_runs(page_runs_));
  }
  while (list.back_.runs() >= page_runs_) add_page(list, list.back_.take_runs(page_runs_));

  if (list.exists()) {
    stored::List record;
    list.front_.encode(*record.mutable_front());
    list.back_.encode(*record.mutable_back());
    record.set_paged(list.paged_);
    record.set_low(list.low_);
    record.set_high(list.high_);
    record.set_held(list.held_);
    record.set_mark(list.mark_);
    ledger_.put(Table::lists, named(list.name()), record);
  } else if (list.stored_) {
    ledger_.erase(Table::lists, named(list.name()));
  }
  list.stored_ = list.exists();
}

void IdLists::flush() {
  for (List* list : dirty_) {
    write(*list);
    list->dirty_ = false;
  }
  dirty_.clear();
  came_or_went_.clear();
  if (cache_.size() > ledger_.sizes().cached_records) cache_.clear();
}

}  // namespace drainq::producer
