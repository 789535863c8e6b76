#include "producer/core/schedules/scheduler.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "common/log.h"
#include "producer/core/schedules/spent_times.h"
#include "producer/core/schedules/zones.h"

namespace drainq::producer {
namespace {

using Spec = wire::ScheduleSpec;
using Skip = wire::Schedule::Skip;

constexpr std::int64_t clock_glance_ms = 1000;
constexpr std::int64_t unseen_ms = 10'000;     // So long between two turns is downtime.
constexpr std::int64_t too_late_ms = 300'000;  // A time that is served this late counts as missed.
constexpr std::int64_t step_back_ms = 60'000;  // A smaller step is simply waited out.
constexpr std::int64_t trouble_pause_ms = 60'000;
// A clock this far before a schedule's making.
constexpr std::int64_t surely_wrong_ms = 86'400'000;
constexpr std::uint64_t least_grace_ms = 3'600'000;
constexpr std::int64_t at_once = 1;
constexpr std::size_t time_search_cost = 256;

void note_skip(stored::Schedule& state, Skip::Reason reason, std::int64_t first,
               std::int64_t last) {
  Skip& skip = *state.mutable_skip();
  if (skip.reason() != reason || skip.last_at() <= state.last_scheduled_at() ||
      skip.last_at() > first) {
    skip.set_first_at(first);
  }
  skip.set_reason(reason);
  skip.set_last_at(last);
}

// The jobs for missed times are all made at once, so a group is what keeps them from overlapping.
void group_if_need_be(Spec& spec) {
  if (spec.missed() == Spec::MISSED_ALL && spec.overlap() != Spec::OVERLAP_ALLOW &&
      spec.options().group().empty()) {
    spec.mutable_options()->set_group("schedule:" + spec.name());
  }
}

// The next time may be a month away, which is too late to notice a job that hangs or never starts.
void watch_for_success(Schedule& schedule, std::int64_t now) {
  stored::Schedule& state = schedule.state;
  if (state.unmet_at() == 0 || state.overdue()) return;
  const wire::JobOptions& options = schedule.spec.options();
  const std::uint64_t grace =
      options.delay_ms() + std::max(options.job_timeout_ms(), least_grace_ms);
  const std::int64_t deadline = state.unmet_at() + static_cast<std::int64_t>(grace);
  if (deadline <= now) {
    state.set_overdue(true);
  } else if (state.wake_at() == 0 || deadline < state.wake_at()) {
    state.set_wake_at(deadline);
  }
}

// A clock that was far behind has been put right. The times between the two were never missed.
void leave_false_past(stored::Schedule& state, const Timetable& timetable, std::int64_t now) {
  std::int64_t reached = state.created_at();
  if (state.next_at() == 0 || reached > now || reached - state.next_at() <= surely_wrong_ms) return;
  for (const std::int64_t time : state.spent()) {
    if (time <= now) reached = std::max(reached, time);
  }
  state.set_next_at(unspent_after(state, timetable, reached));
}

std::string scheduled_batch(const std::string& schedule, std::uint64_t once) {
  constexpr std::size_t suffix_bytes = 17;
  return fmt::format("{}-{:016x}", schedule.substr(0, limits::name_bytes - suffix_bytes), once);
}

}  // namespace

void Scheduler::advance() {
  watch_clock();
  rows_.header().has_rewind_after() ? rewind() : follow_zones();
  std::vector<Schedule> due = rows_.take_due(meta_.unix_ms());
  if (due.empty()) return;

  std::vector<JobId> last_jobs;
  std::vector<Newcomer> newcomers;
  for (Schedule& schedule : due) {
    group_if_need_be(schedule.spec);
    if (schedule.spec.overlap() != Spec::OVERLAP_ALLOW) {
      last_jobs.push_back(schedule.state.last_job());
    }
    newcomers.push_back({&schedule.spec.queue(), &schedule.spec.options()});
  }
  jobs_.chunks.read_ahead(last_jobs);
  parts_.backlog.read_ahead(newcomers);
  const Budget budget{ledger_};
  const std::size_t done = budget.work_through(due, [&](Schedule& each) { serve(each, budget); });
  for (Schedule& schedule : std::span{due}.subspan(done)) rows_.put_back(schedule);
}

void Scheduler::watch_clock() {
  const std::int64_t now = meta_.unix_ms();
  if (now - std::exchange(seen_at_, now) > unseen_ms) missed_before_ = now;
  missed_before_ = std::clamp(missed_before_, now - too_late_ms, now);
  if (now >= rows_.header().latest_at() - step_back_ms) return;
  log().warn("the wall clock has stepped back: schedules leave out the times that have had a job");
  rows_.edit_header().set_latest_at(now);
  rows_.edit_header().set_rewind_after("");
}

// One step of bringing next times back from where a clock that was ahead has put them.
void Scheduler::rewind() {
  const std::int64_t now = meta_.unix_ms();
  auto [schedules, cursor] = rows_.page(rows_.header().rewind_after());
  for (Schedule& schedule : schedules) {
    stored::Schedule& state = schedule.state;
    if (state.paused()) continue;
    // It has no times from before it was made, unless the clock was wrong then.
    const std::int64_t from =
        state.created_at() - now > surely_wrong_ms ? now : std::max(now, state.created_at());
    try {
      const auto next = unspent_after(state, {schedule.spec, state.anchor_at()}, from);
      if (next == 0 || (state.next_at() != 0 && next >= state.next_at())) continue;
      state.set_next_at(next);
    } catch (const UsageError& error) {
      state.set_trouble(error.what());
    }
    put(schedule);
  }
  cursor.empty() ? rows_.edit_header().clear_rewind_after()
                 : rows_.edit_header().set_rewind_after(cursor);
}

// One step of moving next times that other zone files gave, here or on another producer.
void Scheduler::follow_zones() {
  if (rows_.header().count() == 0) return;
  if (const std::uint64_t stamp = rows_.header().zone_files();
      stamp != ScheduleRows::no_zone_in_use && stamp != zone_files_stamp()) {
    rows_.edit_header().set_zone_files(ScheduleRows::no_zone_in_use);  // Until the pass meets one.
    rows_.edit_header().set_rezone_after("");
  }
  if (!rows_.header().has_rezone_after()) return;
  auto [schedules, cursor] = rows_.page(rows_.header().rezone_after());
  for (Schedule& schedule : schedules) {
    stored::Schedule& state = schedule.state;
    rows_.note_zone(schedule);
    if (state.paused() || schedule.spec.tz().empty()) continue;
    try {
      const auto next = next_in_zone(state, {schedule.spec, state.anchor_at()}, meta_.unix_ms());
      if (next == state.next_at() && state.trouble().empty()) continue;
      state.set_next_at(next);
    } catch (const UsageError&) {
      continue;  // That is trouble only if the zone is still missing at its time.
    }
    put(schedule);
  }
  cursor.empty() ? rows_.edit_header().clear_rezone_after()
                 : rows_.edit_header().set_rezone_after(cursor);
}

void Scheduler::serve(Schedule& schedule, const Budget& budget) {
  stored::Schedule& state = schedule.state;
  const std::int64_t now = meta_.unix_ms();
  try {
    const Timetable timetable{schedule.spec, state.anchor_at()};
    jobs_.queues.check_room(schedule.spec.queue());
    state.clear_trouble();
    if (state.held_at() != 0 &&
        (schedule.spec.overlap() == Spec::OVERLAP_ALLOW || !unfinished_job(schedule))) {
      submit(schedule, state.held_at());
      state.clear_held_at();
    }
    leave_false_past(state, timetable, now);
    pass_over_missed(schedule, timetable);
    while (state.next_at() != 0 && state.next_at() <= now) {
      take_time(schedule, state.next_at());
      state.set_next_at(unspent_after(state, timetable, state.next_at()));
      ledger_.charge(time_search_cost);
      if (budget.spent()) break;
    }
    state.set_wake_at(state.next_at());
    watch_for_success(schedule, now);
  } catch (const UsageError& error) {
    // This producer lacks the zone, or has no room for one more queue.
    state.set_trouble(error.what());
    if (state.unmet_at() == 0) state.set_unmet_at(now);
    state.set_overdue(true);
    state.set_wake_at(now + trouble_pause_ms);
  }
  rows_.put(schedule);
}

// Moves the next time past the missed ones that are to have no job.
void Scheduler::pass_over_missed(Schedule& schedule, const Timetable& timetable) {
  stored::Schedule& state = schedule.state;
  const Spec::Missed policy = schedule.spec.missed();
  const int kept = policy == Spec::MISSED_ALL      ? ledger_.sizes().missed_jobs
                   : policy == Spec::MISSED_LATEST ? 1
                                                   : 0;
  const std::int64_t first = state.next_at();
  const auto missed = [&](std::int64_t time) { return time != 0 && time < missed_before_; };

  std::int64_t time = first;
  for (int left = kept; left > 0 && missed(time); --left) {
    time = timetable.after(time);
    ledger_.charge(time_search_cost);
  }
  if (!missed(time)) return;
  std::int64_t last = missed_before_;
  for (int left = kept; left >= 0; --left) {
    last = timetable.before(last, first);
    ledger_.charge(2 * time_search_cost);
  }
  note_skip(state, Skip::MISSED, first, last);
  if (state.unmet_at() == 0) state.set_unmet_at(first);
  state.set_next_at(unspent_after(state, timetable, last));
}

void Scheduler::take_time(Schedule& schedule, std::int64_t time) {
  stored::Schedule& state = schedule.state;
  const Spec& spec = schedule.spec;
  if (state.unmet_at() != 0) state.set_overdue(true);
  if (state.held_at() != 0) note_skip(state, Skip::OVERLAP, state.held_at(), state.held_at());
  state.clear_held_at();

  const bool missed = time < missed_before_;
  const bool may_overlap =
      spec.overlap() == Spec::OVERLAP_ALLOW || (missed && spec.missed() == Spec::MISSED_ALL);
  if (const Job last = may_overlap ? Job{} : unfinished_job(schedule); !last) {
    submit(schedule, time);
  } else if (spec.overlap() == Spec::OVERLAP_WAIT || (missed && !last.state().waiting())) {
    // A job that ran when the downtime began has most likely ended, and its report is on its way.
    state.set_held_at(time);
  } else {
    return note_skip(state, Skip::OVERLAP, time, time);
  }
  spend_time(state, time);
}

Job Scheduler::unfinished_job(const Schedule& schedule) {
  const Job job = jobs_.chunks.find(schedule.state.last_job());
  return job && job.state().place != Place::gone && !job.state().final() ? job : Job{};
}

JobId Scheduler::submit(Schedule& schedule, std::int64_t time, std::uint64_t once) {
  // An odd factor gives each job another number, so the name need not be looked up.
  constexpr std::uint64_t scatter = 0x9e37'79b9'7f4a'7c15;
  if (once == 0) once = (meta_.last_job() + meta_.name_seed()) * scatter;
  wire::Submit request;
  request.set_queue(schedule.spec.queue());
  request.set_batch(scheduled_batch(schedule.name, once));
  request.set_submitter(once | 1U);
  wire::Submit::Part& part = *request.add_parts();
  part.add_payloads(schedule.spec.payload());
  wire::JobOptions& options = *part.mutable_options() = schedule.spec.options();
  options.set_schedule(schedule.name);
  options.set_scheduled_at(time);

  stored::Schedule& state = schedule.state;
  state.set_last_job(intake_.add_single(request).id);
  state.set_last_scheduled_at(time);
  if (state.unmet_at() == 0 && !state.paused()) state.set_unmet_at(time);
  return state.last_job();
}

JobId Scheduler::run(Schedule& schedule, std::uint64_t once) {
  if (once == 0) throw UsageError{"a run of a schedule needs a `once` that is not 0"};
  if (const BatchNumber batch = jobs_.batches.find(scheduled_batch(schedule.name, once))) {
    return jobs_.batches.describe(batch).first_job();
  }
  jobs_.queues.check_room(schedule.spec.queue());
  Schedule grouped = schedule;
  group_if_need_be(grouped.spec);
  const JobId job = submit(grouped, meta_.unix_ms(), once);
  schedule.state = grouped.state;
  put(schedule);
  return job;
}

void Scheduler::put(Schedule& schedule) {
  stored::Schedule& state = schedule.state;
  const bool needs_a_look = state.held_at() != 0 || !state.trouble().empty() ||
                            (state.unmet_at() != 0 && !state.overdue());
  state.set_wake_at(state.paused() ? 0 : needs_a_look ? at_once : state.next_at());
  rows_.put(schedule);
}

void Scheduler::note_endings() {
  if (rows_.header().count() == 0 && !rows_.has_endings()) return;
  // Outcomes cost as much as making the jobs does, and those have a time to keep. But a burst that
  // never ends must not put them off for ever.
  constexpr std::size_t most_burst_turns = 1000;
  burst_turns_ = rows_.in_burst() ? burst_turns_ + 1 : 0;
  const bool later = burst_turns_ > 0 && burst_turns_ <= most_burst_turns;
  std::vector<JobId> ids = later ? std::vector<JobId>{} : rows_.take_endings();
  jobs_.chunks.read_ahead(ids);
  ids.insert(ids.end(), jobs_.news.finished.begin(), jobs_.news.finished.end());

  std::map<std::string, std::vector<Job>> ended;
  IdSet deferred;
  sort_unique(ids);
  for (const JobId id : ids) {
    const Job job = jobs_.chunks.find(id);
    if (!job || !job.state().final() || job.options().schedule().empty()) continue;
    later ? deferred.insert(id) : ended[job.options().schedule()].push_back(job);
  }
  if (!deferred.empty()) rows_.defer_endings(deferred);
  const auto names = mapped(ended, [](const auto& entry) { return entry.first; });

  constexpr std::size_t wave = 2048;
  OutcomeReader reader{ledger_, OutcomeReader::Outputs::small};
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i % wave == 0) {
      rows_.read_ahead(std::span{names}.subspan(i, std::min(wave, names.size() - i)),
                       ScheduleRows::Part::state);
    }
    auto schedule = rows_.find(names[i], ScheduleRows::Part::state);
    if (!schedule) continue;
    for (const Job job : ended[names[i]]) note_ending(schedule->state, job, reader);
    put(*schedule);
  }
}

void Scheduler::note_ending(stored::Schedule& state, Job job, OutcomeReader& reader) {
  if (job.id <= state.created_after()) return;
  const bool succeeded = job.state().place == Place::succeeded;
  if (wire::Schedule::Outcome& outcome = *state.mutable_outcome(); job.id >= outcome.job()) {
    outcome.set_job(job.id);
    outcome.set_state(job.state().state());
    outcome.set_finished_at(meta_.unix_ms());
    outcome.set_error(succeeded ? "" : reader.run(job).error().substr(0, limits::preview_bytes));
  }
  if (succeeded) state.set_succeeded_at(meta_.unix_ms());

  if (state.unmet_at() == 0) return;
  if (!succeeded) {
    state.set_overdue(true);
  } else if (job.id == state.last_job() || state.outcome().job() != state.last_job()) {
    state.set_overdue(false);
    state.set_unmet_at(job.id == state.last_job() ? 0 : state.last_scheduled_at());
  }
}

std::chrono::milliseconds Scheduler::next_timeout() const {
  if (rows_.has_endings()) return {};
  const bool none = rows_.header().count() == 0;
  if (none && rows_.next_wake() == highest_number) return std::chrono::milliseconds::max();
  if (none || rows_.header().has_rewind_after() || rows_.header().has_rezone_after()) return {};
  const std::int64_t now = meta_.unix_ms();
  return std::chrono::milliseconds{std::clamp(rows_.next_wake(), now, now + clock_glance_ms) - now};
}

}  // namespace drainq::producer
