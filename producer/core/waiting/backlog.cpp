#include "producer/core/waiting/backlog.h"

namespace drainq::producer {

void Backlog::Visits::add_lane(const std::string& queue, const wire::JobOptions& options,
                               bool suspect, JobId id) {
  constexpr JobId nearby = 32;  // Most likely in the same page.
  const bool plain = options.tenant().empty();
  std::string name =
      plain ? Lanes::level(queue, options, suspect) : Shares::lane_name(queue, options, suspect);
  std::vector<IdLists::Visit>& visits = plain ? lanes : shares;
  if (visits.empty() || visits.back().name != name || id - visits.back().id > nearby) {
    visits.push_back({std::move(name), id});
  }
}

void Backlog::read_ahead(const Visits& visits) {
  groups_.read_ahead(visits.groups);
  lanes_.lists().read_ahead(visits.lanes);
  shares_.read_ahead(visits.shares);
}

void Backlog::read_ahead(std::span<const Newcomer> newcomers) {
  if (!ledger_.remote()) return;
  Visits visits;
  for (const auto [queue, options] : newcomers) {
    if (Groups::has_group(*options)) {
      visits.groups.push_back({Groups::name_of(*queue, *options), UINT64_MAX});
    }
    visits.add_lane(*queue, *options, false, UINT64_MAX);
  }
  read_ahead(visits);
}

void Backlog::read_ahead(std::span<const Job> jobs) {
  if (!ledger_.remote()) return;
  Visits visits;
  std::vector<Job> delayed;
  for (const Job job : jobs) {
    const JobState& state = job.state();
    if (Groups::has_group(job.options()) &&
        (state.final() || state.place == Place::grouped || job.dependent())) {
      visits.groups.push_back({Groups::name_of(job), job.id});
    }
    if (state.place == Place::delayed) {
      delayed.push_back(job);
    } else {
      visits.add_lane(job.queue(), job.options(), state.suspect, job.id);
    }
  }
  read_ahead(visits);
  delays_.read_ahead_clear(delayed);
}

// Lanes count their own, so of the ready jobs this is only for those that are at-most-once.
void Backlog::count(Job job, std::int64_t change) {
  stored::Queue& queue = queues_.edit(queues_.get(job.queue()));
  if (job.state().place == Place::ready) queue.set_at_most_once(queue.at_most_once() + change);
  if (job.state().place == Place::delayed) {
    queue.set_delayed(queue.delayed() + change);
    if (job.state().awaits == Awaits::signal) {
      queue.set_awaiting_signals(queue.awaiting_signals() + change);
    } else if (job.state().awaits == Awaits::children) {
      queue.set_awaiting_children(queue.awaiting_children() + change);
    }
  }
  if (job.state().place == Place::grouped) queue.set_grouped(queue.grouped() + change);
  if (job.state().place == Place::blocked) queue.set_blocked(queue.blocked() + change);
}

void Backlog::put(Job job, Place place, std::int64_t since) {
  JobState& state = chunks_.edit(job);
  state.place = place;
  state.time = since;
  if (place != Place::ready || job.options().at_most_once()) count(job, 1);
}

void Backlog::admit(Job job) {
  const std::int64_t since = std::max(job.due(), meta_.now());
  if (!Groups::has_group(job.options()) || groups_.join(job)) return schedule(job, since);
  put(job, Place::grouped, since);
  if (const JobId later = groups_.dependent_holder(job); later > job.id) {
    const Job holder = chunks_.find(later);
    if (holder && holder.state().place == Place::blocked) yield_group(holder);
  }
}

void Backlog::yield_group(Job holder) {
  remove(holder);
  put(holder, Place::grouped, holder.state().time);
  groups_.yield(holder);
}

void Backlog::schedule(Job job, std::int64_t since) {
  if (!job.dependent()) return line_up(job, since);
  put(job, Place::blocked, since);
  if (newly_blocked_.empty() || newly_blocked_.back() != job.part().first) {
    newly_blocked_.push_back(job.part().first);
  }
  if (!Groups::has_group(job.options())) return;
  groups_.note_dependent(job);
  if (const auto next = groups_.behind(job, 1); !next.empty() && next[0] < job.id) yield_group(job);
}

void Backlog::line_up(Job job, std::int64_t since) {
  put(job, since > meta_.now() ? Place::delayed : Place::ready, since);
  if (job.state().place == Place::delayed) return delays_.set(job);
  job.options().tenant().empty() ? lanes_.add(job) : shares_.add(job);
}

void Backlog::unblock(Job job) {
  remove(job);
  line_up(job, std::max(job.state().time, meta_.now()));
}

void Backlog::block_again(Job job) {
  remove(job);
  schedule(job, job.state().time);
}

void Backlog::postpone_start(Job job, std::int64_t since) {
  if (since == job.state().time) return;
  if (job.state().place == Place::grouped) {
    chunks_.edit(job).time = since;
    return;
  }
  remove(job);
  schedule(job, since);
}

void Backlog::start(Job job) {
  Queue& queue = queues_.get(job.queue());
  shares_.started(queue, job);
  tenants_.started(queue, job.options().tenant());
  if (queue.record.snoozed_until() != 0) queues_.edit(queue).clear_snoozed_until();
  remove(job);
}

void Backlog::snooze(Job job, wire::Run::Scope scope, std::int64_t until) {
  Queue& queue = queues_.get(job.queue());
  if (scope == wire::Run::TENANT) tenants_.snooze(queue, job.options().tenant(), until);
  if (scope == wire::Run::QUEUE && until > queue.record.snoozed_until()) {
    queues_.edit(queue).set_snoozed_until(until);
  }
}

void Backlog::watch_expiry(Job job) {
  if (job.expires()) expiries_.set(job);
}

void Backlog::forget_expiries(std::span<const Job> jobs) {
  const std::vector<Job> watched =
      filtered(jobs, [&](Job job) { return job.expires() && job.expiry() >= expiries_.next(); });
  expiries_.read_ahead_clear(watched);
  for (const Job job : watched) expiries_.discard(job);
}

std::vector<Job> Backlog::expired(const Budget& budget) {
  std::vector<Job> jobs = expiries_.take_due(meta_.now(), budget);
  std::erase_if(jobs, [&](Job job) { return !job.state().waiting() || !job.expired(meta_.now()); });
  return jobs;
}

void Backlog::remove(Job job) {
  if (job.state().place == Place::ready) {
    if (job.options().at_most_once()) count(job, -1);
    return job.options().tenant().empty() ? lanes_.remove(job) : shares_.remove(job);
  }
  const Place place = job.state().place;
  if (place == Place::delayed) delays_.clear(job);
  if (place == Place::grouped) groups_.leave(job);
  count(job, -1);
}

void Backlog::finished(Job job) {
  if (Groups::has_group(job.options()) && job.state().place != Place::grouped) groups_.release(job);
}

void Backlog::advance() {
  shares_.wake();

  const auto make_ready = [&](std::span<const Job> jobs, bool timed_out) {
    if (ledger_.remote()) {
      Visits visits;
      for (const Job job : jobs)
        visits.add_lane(job.queue(), job.options(), job.state().suspect, job.id);
      read_ahead(visits);
    }
    for (const Job job : jobs) {
      count(job, -1);
      timed_out ? line_up(job, job.state().time)
                : schedule(job, std::max(job.state().time, meta_.now()));
    }
  };
  groups_.pass_on([&](std::span<const Job> holders) { make_ready(holders, false); });

  for (const Budget budget{ledger_}; delays_.next() <= meta_.now() && !budget.spent();) {
    make_ready(delays_.take_due(meta_.now(), budget), true);
  }
}

void Backlog::flush() {
  groups_.flush();
  delays_.flush();
  expiries_.flush();
  lanes_.flush();
  shares_.flush();
  tenants_.flush();
}

}  // namespace drainq::producer
