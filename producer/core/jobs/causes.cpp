#include "producer/core/jobs/causes.h"

#include <algorithm>
#include <bitset>
#include <compare>
#include <functional>
#include <string_view>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {

Causes::Causes(Ledger& ledger)
    : ledger_(ledger), has_bare_ids_(!ledger.scan({.table = Table::failures}).empty()) {
  if (!ledger.scan({.table = Table::causes, .keys_only = true}).empty()) {
    unchecked_ = Key{{}, lowest_number};
  }
}

void Causes::edit(JobId job, std::optional<Failure> failure) {
  if (has_bare_ids_) ledger_.erase(Table::failures, descending(job));
  // A job that fails anew was removed first, so this one only gets another cause.
  if (const auto old = outdated_.extract(job)) {
    if (failure) failure->time = old.mapped();
    if (outdated_.empty()) regrouped_.insert(job / block_ids);
  }
  Edits& edits = edits_[job / block_ids];
  edits.insert_or_assign(edits.end(), job, std::move(failure));
  ledger_.charge(sizeof(Edits::value_type));
}

void Causes::add(JobId job, Failure failure) { edit(job, std::move(failure)); }

void Causes::remove(JobId job) { edit(job, std::nullopt); }

std::vector<JobId> Causes::bare_ids() {
  std::vector<JobId> ids;
  for (const Row& row : ledger_.scan({.table = Table::failures, .max_rows = block_ids})) {
    ids.push_back(-row.key.number);
  }
  has_bare_ids_ = !ids.empty();
  return ids;
}

void Causes::find_outdated_row() {
  constexpr std::size_t few_rows = 32;
  flush();
  const auto rows =
      ledger_.scan({.table = Table::causes, .from = *unchecked_, .max_rows = few_rows});
  if (rows.empty()) unchecked_.reset();
  for (const Row& row : rows) {
    unchecked_ = after(row.key);
    const auto record = Ledger::read<stored::Causes>(row);
    if (record.rules() == cause_rules) continue;
    for (const stored::Causes::Group& group : record.groups()) {
      for_each(row, group, [&](JobId id, std::int64_t time) { outdated_.emplace(id, time); });
    }
    return;
  }
}

std::vector<JobId> Causes::unindexed() {
  if (has_bare_ids_) return bare_ids();
  if (outdated_.empty() && unchecked_) find_outdated_row();
  std::vector<JobId> ids;
  ids.reserve(outdated_.size());
  for (const auto& [id, time] : outdated_) ids.push_back(id);
  return ids;
}

std::vector<JobId> Causes::latest(std::size_t count) {
  if (count == 0) return {};
  flush();
  std::vector<JobId> ids;
  for (const Row& row : ledger_.scan({.table = Table::causes, .max_rows = count})) {
    if (ids.size() >= count) break;
    const auto record = Ledger::read<stored::Causes>(row);
    for (const stored::Causes::Group& group : record.groups()) {
      for_each(row, group, [&](JobId id, std::int64_t /*time*/) { ids.push_back(id); });
    }
  }
  if (has_bare_ids_) std::ranges::copy(bare_ids(), std::back_inserter(ids));
  std::ranges::sort(ids, std::greater{});
  ids.resize(std::min(ids.size(), count));
  return ids;
}

std::vector<Row> Causes::page(Key& from) {
  constexpr std::size_t page_rows = 512;
  flush();
  auto rows = ledger_.scan({.table = Table::causes, .from = from, .max_rows = page_rows});
  if (!rows.empty()) from = after(rows.back().key);
  return rows;
}

void Causes::rewrite(JobId block, const Edits& edits) {
  struct Member {
    std::uint32_t queue;
    Cause cause;
    std::int64_t time;
    JobId id;
    auto operator<=>(const Member&) const = default;
  };
  stored::Causes after_edits;
  std::map<std::string_view, std::uint32_t> places;
  const auto place_of = [&](const std::string& queue) {
    const auto [entry, added] = places.try_emplace(queue, after_edits.queues_size());
    if (added) after_edits.add_queues(queue);
    return entry->second;
  };

  std::vector<Member> members;
  std::bitset<block_ids> edited;
  for (const auto& [id, failure] : edits) {
    edited.set(id % block_ids);
    if (failure) members.push_back({place_of(failure->queue), failure->cause, failure->time, id});
  }
  const Key key = descending(block);
  stored::Causes before;
  if (const auto row = ledger_.first(Table::causes, key, key)) {
    Ledger::decode(*row, before);
    for (const stored::Causes::Group& group : before.groups()) {
      std::optional<std::uint32_t> queue;
      for_each(*row, group, [&](JobId id, std::int64_t time) {
        if (edited[id % block_ids]) return;
        if (!queue) queue = place_of(before.queues().at(static_cast<int>(group.queue())));
        members.push_back({*queue, group.cause(), time, id});
      });
    }
  }
  const bool is_new = regrouped_.erase(block) != 0 || before.groups().empty();
  if (members.empty()) return ledger_.erase(Table::causes, key);
  after_edits.set_rules(is_new ? cause_rules : before.rules());

  std::ranges::sort(members);
  stored::Causes::Group* group = nullptr;
  std::int64_t previous = 0;
  for (const Member& member : members) {
    if (group == nullptr || group->queue() != member.queue || group->cause() != member.cause) {
      group = after_edits.add_groups();
      group->set_queue(member.queue);
      group->set_cause(member.cause);
      group->set_first(previous = member.time);
    }
    group->set_count(group->count() + 1);
    group->add_members(member.id % block_ids);
    group->add_members(member.time - std::exchange(previous, member.time));
  }
  ledger_.put(Table::causes, key, after_edits);
}

void Causes::flush() {
  if (edits_.empty()) return;
  std::vector<Scan> scans;
  scans.reserve(edits_.size());
  for (const auto& [block, edits] : edits_) {
    scans.push_back(exactly(Table::causes, descending(block)));
  }
  ledger_.foresee(std::move(scans));
  for (const auto& [block, edits] : std::exchange(edits_, {})) rewrite(block, edits);
}

}  // namespace drainq::producer
