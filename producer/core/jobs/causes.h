#pragma once

#include <algorithm>
#include <bitset>
#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/ids.h"
#include "producer/core/jobs/cause.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

// The failed jobs, with the queue, the cause and the time of each. A row has those among 1,024
// consecutive ids in a few bytes each, so that counting them reads no job, however they arrived.
class Causes {
 public:
  struct Failure {
    std::string queue;
    Cause cause = 0;
    std::int64_t time = 0;  // On the wall clock, as users ask for it.
  };

  explicit Causes(Ledger& ledger) : ledger_(ledger) {}

  void add(JobId job, Failure failure) { edit(job, std::move(failure)); }
  void remove(JobId job) { edit(job, std::nullopt); }

  // The highest ids first.
  std::vector<JobId> latest(std::size_t count) {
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
    std::ranges::sort(ids, std::greater{});
    ids.resize(std::min(ids.size(), count));
    return ids;
  }

  // The next few rows from `from` on, which it moves past them. None after the last.
  std::vector<Row> page(Key& from) {
    constexpr std::size_t page_rows = 512;
    flush();
    auto rows = ledger_.scan({.table = Table::causes, .from = from, .max_rows = page_rows});
    if (!rows.empty()) from = after(rows.back().key);
    return rows;
  }

  // Calls `visit` with the id and the time of each job of the row's group, in the order of time.
  template <class Visit>
  static void for_each(const Row& row, const stored::Causes::Group& group, const Visit& visit) {
    const JobId first = static_cast<JobId>(-row.key.number) * block_ids;
    std::int64_t time = group.first();
    const std::uint64_t* member = group.members().data();
    for (int left = group.members_size() / 2; left > 0; --left, member += 2) {
      time += static_cast<std::int64_t>(member[1]);
      visit(first + member[0], time);
    }
  }

  void flush() {
    ledger_.read_ahead(edits_ | std::views::keys,
                       [](JobId block) { return exactly(Table::causes, descending(block)); });
    for (const auto& [block, edits] : std::exchange(edits_, {})) rewrite(block, edits);
  }

 private:
  static constexpr JobId block_ids = 1024;
  using Edits = std::map<JobId, std::optional<Failure>>;

  void edit(JobId job, std::optional<Failure> failure) {
    Edits& edits = edits_[job / block_ids];
    edits.insert_or_assign(edits.end(), job, std::move(failure));
    ledger_.charge(sizeof(Edits::value_type));
  }

  void rewrite(JobId block, const Edits& edits) {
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
    if (members.empty()) return ledger_.erase(Table::causes, key);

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

  Ledger& ledger_;
  std::map<JobId, Edits> edits_;  // By block.
};

}  // namespace drainq::producer
