#include "producer/core/waiting/backlog.h"

#include <algorithm>

namespace drainq::producer {

void Backlog::foresee(std::span<const Newcomer> newcomers) {
  if (!ledger_.remote()) return;
  std::vector<IdLists::Visit> groups;
  std::vector<IdLists::Visit> lanes;
  for (const auto [queue, options] : newcomers) {
    if (!options->group().empty()) {
      groups.push_back({Groups::name_of(*queue, options->group()), UINT64_MAX});
    }
    Lanes::visit(lanes, *queue, *options, false, UINT64_MAX);
  }
  groups_.foresee(groups);
  lanes_.foresee(lanes);
}

void Backlog::foresee(std::span<const Job> jobs) {
  if (!ledger_.remote()) return;
  std::vector<IdLists::Visit> groups;
  std::vector<IdLists::Visit> lanes;
  std::vector<Job> delayed;
  for (const Job job : jobs) {
    const JobState& state = job.state();
    if (!job.options().group().empty() && (state.final() || state.place == Place::grouped)) {
      groups.push_back({Groups::name_of(job), job.id});
    }
    if (state.place == Place::delayed) {
      delayed.push_back(job);
    } else {
      Lanes::visit(lanes, job.queue(), job.options(), state.suspect, job.id);
    }
  }
  groups_.foresee(groups);
  lanes_.foresee(lanes);
  delays_.foresee_clear(delayed);
}

// Lanes count their own.
void Backlog::count(Job job, std::int64_t change) {
  stored::Queue& queue = queues_.edit(queues_.get(job.queue()));
  if (job.state().place == Place::delayed) queue.set_delayed(queue.delayed() + change);
  if (job.state().place == Place::grouped) queue.set_grouped(queue.grouped() + change);
}

void Backlog::admit(Job job) {
  const std::int64_t since = std::max(job.due(), meta_.now());
  if (job.options().group().empty() || groups_.join(job)) return schedule(job, since);
  JobState& state = chunks_.edit(job);
  state.place = Place::grouped;
  state.time = since;
  count(job, 1);
}

void Backlog::restore_group(const std::string& name, Job behind, std::int64_t since) {
  groups_.restore(name, behind.id);
  if (!behind) return;
  JobState& state = chunks_.edit(behind);
  state.place = Place::grouped;
  state.time = since;
  count(behind, 1);
}

void Backlog::schedule(Job job, std::int64_t since) {
  JobState& state = chunks_.edit(job);
  state.time = since;
  state.place = since > meta_.now() ? Place::delayed : Place::ready;
  if (state.place == Place::ready) return lanes_.add(job);
  delays_.set(job);
  count(job, 1);
}

void Backlog::remove(Job job) {
  if (job.state().place == Place::ready) return lanes_.remove(job);
  job.state().place == Place::delayed ? delays_.clear(job) : groups_.leave(job);
  count(job, -1);
}

void Backlog::finished(Job job) {
  if (!job.options().group().empty() && job.state().place != Place::grouped) groups_.release(job);
}

void Backlog::advance() {
  const auto make_ready = [&](std::span<const Job> jobs, bool keeps_its_time) {
    if (ledger_.remote()) {
      std::vector<IdLists::Visit> lanes;
      for (const Job job : jobs) {
        Lanes::visit(lanes, job.queue(), job.options(), job.state().suspect, job.id);
      }
      lanes_.foresee(lanes);
    }
    for (const Job job : jobs) {
      count(job, -1);
      schedule(job, keeps_its_time ? job.state().time : std::max(job.state().time, meta_.now()));
    }
  };
  groups_.pass_on([&](std::span<const Job> holders) { make_ready(holders, false); });

  const Budget budget{ledger_};
  for (auto rows = delays_.due(meta_.now()); !rows.empty(); rows = delays_.due(meta_.now())) {
    std::vector<Job> jobs;
    for (const Timers::Due& row : rows) {
      if (!jobs.empty() && budget.spent()) break;
      std::ranges::copy(delays_.take(row), std::back_inserter(jobs));
    }
    make_ready(jobs, true);
    if (budget.spent()) return;
  }
}

void Backlog::flush() {
  groups_.flush();
  delays_.flush();
  lanes_.flush();
}

}  // namespace drainq::producer
