#include "producer/core/waiting/groups.h"

#include <algorithm>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

constexpr char released_kind = 'p';

}  // namespace

std::string Groups::name_of(const std::string& queue, const wire::JobOptions& options) {
  return options.group().empty() ? 'b' + within(queue, options.debounce())
                                 : 'g' + within(queue, options.group());
}

bool Groups::join(Job job) {
  IdLists::List& group = lists_.get(name_of(job));
  const bool free = !group.held();
  free ? lists_.hold(group, true) : lists_.insert(group, job.id);
  return free;
}

void Groups::leave(Job job) { lists_.remove(lists_.get(name_of(job)), job.id); }

void Groups::note_dependent(Job holder) {
  lists_.set_mark(lists_.get(name_of(holder)), static_cast<std::int64_t>(holder.id));
}

void Groups::yield(Job holder) {
  lists_.insert(lists_.get(name_of(holder)), holder.id);
  release(holder);
}

std::vector<JobId> Groups::behind(Job member, std::size_t most) {
  std::vector<JobId> ids;
  lists_.peek(lists_.get(name_of(member)), ids, most);
  return ids;
}

void Groups::pass_on(const std::function<void(std::span<const Job>)>& start) {
  const Budget budget{ledger_};
  const std::size_t wave = std::max<std::size_t>(ledger_.sizes().step_jobs / 8, 1);
  if (any_stored_) {
    const auto rows = ledger_.scan(
        {Table::timers, named({released_kind}), Key{{released_kind + 1}, lowest_number}, wave});
    any_stored_ = !rows.empty();
    for (const Row& row : rows) {
      released_.push_back(row.key.name.substr(1));
      ledger_.erase(Table::timers, row.key);
    }
  }

  for (bool first = true; !released_.empty() && (first || !budget.spent()); first = false) {
    std::vector<IdLists::Visit> visits;
    for (; !released_.empty() && visits.size() < wave; released_.pop_back()) {
      visits.push_back({std::move(released_.back())});
    }
    if (ledger_.remote()) lists_.read_ahead(visits);
    std::vector<JobId> ids;
    std::vector<IdLists::List*> groups;
    for (const IdLists::Visit& visit : visits) {
      IdLists::List& group = lists_.get(visit.name);
      if (group.mark() != 0) lists_.set_mark(group, 0);
      if (group.size() == 0) {
        lists_.hold(group, false);
      } else {
        lists_.peek(group, ids, ids.size() + 1);
        groups.push_back(&group);
      }
    }
    chunks_.read_ahead(ids);
    std::vector<Job> holders;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (!holders.empty() && budget.spent()) {
        released_.push_back(groups[i]->name());
      } else {
        holders.push_back(chunks_.get(ids[i]));
        lists_.remove(*groups[i], ids[i]);
      }
    }
    start(holders);
  }
}

void Groups::flush() {
  for (const std::string& name : std::exchange(released_, {})) {
    ledger_.put_bytes(Table::timers, named(released_kind + name), {});
    any_stored_ = true;
  }
  lists_.flush();
}

}  // namespace drainq::producer
