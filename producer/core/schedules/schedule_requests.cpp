#include "producer/core/schedules/schedule_requests.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "common/text/text.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/schedules/spent_times.h"
#include "producer/format/job_options.h"
#include "producer/format/schedule_fields.h"

namespace drainq::producer {
namespace {

void check_schedule_options(const wire::JobOptions& options) {
  for (const JobOption& option : job_options) {
    if (!option.field.has(options)) continue;
    const bool is_time = option.kind_in(options) == JobOption::Kind::time;
    if (option.on_schedule && !is_time) continue;
    throw UsageError{
        fmt::format("{}{} cannot be set on a schedule", is_time ? "a time for " : "", option.name)};
  }
  format::check_job_options(options);
}

bool same_timing(const wire::ScheduleSpec& one, const wire::ScheduleSpec& other) {
  return one.cron() == other.cron() && one.every_ms() == other.every_ms() && one.tz() == other.tz();
}

}  // namespace

// In the one spelling by which a repeated `set` is recognised.
wire::ScheduleSpec ScheduleRequests::checked(wire::ScheduleSpec spec) const {
  format::check_schedule(spec);
  try {
    normalize_timing(spec);
    if (spec.queue().empty()) throw UsageError{"it needs a queue"};
    jobs_.queues.check_room(spec.queue());
    if (!spec.owner().empty()) check_name("owner", spec.owner());
    if (!wire::ScheduleSpec::Missed_IsValid(spec.missed()) ||
        !wire::ScheduleSpec::Overlap_IsValid(spec.overlap())) {
      throw UsageError{"this producer does not know its missed or overlap: upgrade it first"};
    }
    check_schedule_options(*spec.mutable_options());
    std::ignore = Timetable{spec, 0}.require_after(meta_.unix_ms());
    return spec;
  } catch (const UsageError& error) {
    throw Refused{refusal(error).reason(),
                  fmt::format("schedule '{}': {}", spec.name(), error.what())};
  }
}

std::vector<std::string> ScheduleRequests::names_in(const wire::SetSchedules& request) {
  if (std::cmp_greater(request.set_size() + request.remove_size(), limits::schedules_at_once)) {
    throw UsageError{
        fmt::format("one request changes {} schedules at most", limits::schedules_at_once)};
  }
  auto names = mapped(request.set(), [](const wire::ScheduleSpec& spec) { return spec.name(); });
  names.insert(names.end(), request.remove().begin(), request.remove().end());
  for (const std::string& name : names) check_name("schedule", name);
  return names;
}

void ScheduleRequests::set(const wire::SetSchedules& request, const Spared& spared,
                           wire::ScheduleReport& report) {
  const std::vector<std::string> names = names_in(request);
  auto sorted = names;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    throw UsageError{fmt::format("schedule '{}' is named twice", *twice)};
  }
  auto specs = mapped(request.set(), [&](const wire::ScheduleSpec& spec) { return checked(spec); });

  // One wave of reads brings only so many bytes.
  for (std::size_t next = 0; next < names.size();) {
    rows_.read_ahead(std::span{names}.subspan(next));
    const Budget wave{ledger_, 4};
    do {
      if (next < specs.size()) {
        set_one(std::move(specs[next]), request.dry_run(), *report.add_schedules());
      } else if (auto schedule = rows_.find(names[next]); schedule && !spared(schedule->spec)) {
        wire::Schedule& out = *report.add_schedules();
        view(*schedule, limits::preview_bytes, out);
        out.set_change(wire::Schedule::REMOVED);
        out.clear_next_at();
        if (!request.dry_run()) rows_.erase(*schedule);
      }
    } while (++next < names.size() && !wave.spent());
  }
}

void ScheduleRequests::set_one(wire::ScheduleSpec spec, bool dry_run, wire::Schedule& out) {
  const std::int64_t now = meta_.unix_ms();
  auto found = rows_.find(spec.name());
  const bool is_new = !found;
  Schedule schedule = is_new ? Schedule{spec.name()} : std::move(*found);
  if (is_new || schedule.spec.SerializeAsString() != spec.SerializeAsString()) {
    stored::Schedule& state = schedule.state;
    if (is_new) {
      state.set_created_at(now);
      state.set_created_after(meta_.last_job());
    }
    if (!same_timing(schedule.spec, spec)) {
      state.set_anchor_at(now - (now % 1000));
      state.set_next_at(unspent_after(state, {spec, state.anchor_at()}, now));
    }
    if (schedule.spec.owner() != spec.owner()) out.set_former_owner(schedule.spec.owner());
    schedule.spec = std::move(spec);
    out.set_change(is_new ? wire::Schedule::CREATED : wire::Schedule::UPDATED);
    if (!dry_run) {
      rows_.define(schedule, is_new);
      scheduler_.put(schedule);
    }
  }
  view(schedule, limits::preview_bytes, out);
}

void ScheduleRequests::set_paused(Schedule& schedule, bool paused) {
  stored::Schedule& state = schedule.state;
  if (state.paused() == paused) return;
  if (!paused) {
    state.set_next_at(unspent_after(state, {schedule.spec, state.anchor_at()}, meta_.unix_ms()));
  }
  state.set_paused(paused);
  state.clear_held_at();
  state.clear_unmet_at();
  state.clear_overdue();
  scheduler_.put(schedule);
}

// In place of a name that the reader may not see, a cursor is "NAME~NUMBER", with the last name
// that it may. Once the number is forgotten, as in a restart, the list goes on from that name.
void ScheduleRequests::list(const wire::Schedules& request, const Rights& rights,
                            wire::ScheduleReport& report) {
  if (!request.queue().empty()) check_name("queue", request.queue());
  std::string last_seen = request.cursor().substr(0, request.cursor().find('~'));
  const auto hidden = std::ranges::find(hidden_cursors_, request.cursor(), &HiddenCursor::given);
  const auto [schedules, cursor] =
      rows_.page(hidden != hidden_cursors_.end() ? hidden->name : last_seen);
  for (const Schedule& schedule : schedules) {
    if (!rights.covers(schedule.spec.queue())) continue;
    last_seen = schedule.name;
    if (!request.queue().empty() && schedule.spec.queue() != request.queue()) continue;
    if (request.has_owner() && schedule.spec.owner() != request.owner()) continue;
    view(schedule, limits::preview_bytes, *report.add_schedules());
  }
  if (cursor.empty() || cursor == last_seen) return report.set_cursor(cursor);

  constexpr std::size_t most_remembered = 1024;
  if (hidden_cursors_.size() == most_remembered) hidden_cursors_.pop_front();
  // From the clock, so that no number of an earlier producer's is used again.
  last_cursor_number_ = std::max(last_cursor_number_ + 1, meta_.unix_ms() * 1000);
  report.set_cursor(fmt::format("{}~{}", last_seen, last_cursor_number_));
  hidden_cursors_.push_back({report.cursor(), cursor});
}

void ScheduleRequests::answer(const wire::Schedules& request, const Rights& rights,
                              wire::ScheduleReport& report) {
  if (!wire::Schedules::Action_IsValid(request.action())) {
    throw UsageError{"this producer does not know that action on a schedule: upgrade it first"};
  }
  if (request.action() == wire::Schedules::LIST) return list(request, rights, report);

  check_name("schedule", request.name());
  auto schedule = rows_.find(request.name());
  if (!schedule) {
    throw Refused{wire::Refusal::NOT_FOUND,
                  fmt::format("there is no schedule named '{}'", request.name())};
  }
  if (request.action() == wire::Schedules::RUN) {
    // A resend is told of its own job, which need not be the last.
    const JobId job = scheduler_.run(*schedule, request.once());
    schedule->state.set_last_job(job);
  } else if (request.action() != wire::Schedules::SHOW) {
    set_paused(*schedule, request.action() == wire::Schedules::PAUSE);
  }
  view(*schedule, limits::schedule_payload_bytes, *report.add_schedules());
}

void ScheduleRequests::describe(const wire::Status& request, wire::StatusReport& report) {
  report.set_schedules(rows_.header().count());
  if (!request.metrics()) return;
  for (const Schedule& schedule : rows_.load(rows_.longest_overdue(limits::recent))) {
    view(schedule, 0, *report.add_overdue_schedules());
  }
}

std::optional<std::string> ScheduleRequests::queue_of(const std::string& name) {
  const auto schedule = rows_.find(name);
  return schedule ? std::optional{schedule->spec.queue()} : std::nullopt;
}

void ScheduleRequests::view(const Schedule& schedule, std::size_t payload_bytes,
                            wire::Schedule& out) const {
  const stored::Schedule& state = schedule.state;
  *out.mutable_spec() = schedule.spec;
  if (schedule.spec.payload().size() > payload_bytes) {
    schedule.spec.payload().substr(0, payload_bytes).swap(*out.mutable_spec()->mutable_payload());
    out.set_payload_cut(true);
  }
  out.set_paused(state.paused());
  if (!state.paused()) out.set_next_at(state.next_at());
  out.set_last_job(state.last_job());
  out.set_last_scheduled_at(state.last_scheduled_at());
  if (state.outcome().job() != 0) *out.mutable_outcome() = state.outcome();
  out.set_succeeded_at(state.succeeded_at());
  if (state.has_skip()) *out.mutable_skip() = state.skip();
  out.set_held_at(state.held_at());
  if (state.overdue()) {
    out.set_overdue_ms(std::max<std::int64_t>(meta_.unix_ms() - state.unmet_at(), 0));
  }
  out.set_trouble(state.trouble());
}

}  // namespace drainq::producer
