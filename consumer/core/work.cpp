#include "consumer/core/work.h"

#include <set>
#include <utility>

#include "common/limits.h"
#include "common/text/time_text.h"

namespace drainq::consumer {

Work::Work(std::size_t slots, std::size_t handlers, UnacknowledgedReports& reports,
           Prefetch& prefetch)
    : reports_(reports),
      prefetch_(prefetch),
      slots_(slots),
      loads_(handlers, {.capacity = slots}),
      capacity_(handlers * slots) {}

void Work::admit(Job&& job, Time now, Time slot_timeout) {
  if (is_returning()) {
    hand_back(job);
    returns_end_ = reports_.next_number();
    return;
  }
  const bool for_free_slot = running_ + waiting_.size() < ready_slots() && !reports_.over_cap();
  const Time expires = now + (for_free_slot ? slot_timeout : limits::prefetch_age);
  next_expiry_ = std::min({next_expiry_, expires, now + limits::prefetch_age});
  waiting_bytes_ += job.bytes();
  waiting_.push_back({std::move(job), expires});
}

void Work::hand_back(const Job& job) {
  reports_.add_run(job.id, job.lease, ended(wire::Run::HANDED_BACK));
}

template <class Predicate>
void Work::hand_back_if(Predicate chosen) {
  std::erase_if(waiting_, [&](const Waiting& waiting) {
    if (!chosen(waiting)) return false;
    waiting_bytes_ -= waiting.job.bytes();
    hand_back(waiting.job);
    return true;
  });
}

void Work::hand_back_all() {
  hand_back_if([](const Waiting&) { return true; });
}

std::optional<Job> Work::take(std::size_t slot, Time now, std::optional<std::size_t> handler) {
  Slot& taker = slots_[slot];
  if (reports_.over_cap() || running_ >= capacity_) return std::nullopt;
  const auto next = std::ranges::find_if(
      waiting_, [&](const Waiting& waiting) { return loads_[waiting.job.handler].has_room(); });
  if (next == waiting_.end() || now >= next->expires) return std::nullopt;
  if (handler && next->job.handler != *handler) return std::nullopt;

  std::optional<Job> job = std::move(next->job);
  if (next == waiting_.begin()) {
    waiting_.pop_front();
  } else {
    waiting_.erase(next);
  }
  waiting_bytes_ -= job->bytes();
  ++running_;
  ++loads_[job->handler].running;
  taker.handler = job->handler;
  taker.busy = true;
  taker.job = job->id;
  taker.lease = job->lease;
  taker.has_steps = job->labels->has_steps();
  taker.submitted_at = job->labels->submitted_at();
  taker.started = last_start_ = now;
  taker.timeout = job->timeout;
  taker.stop = taker.later_stop = StopCause::none;
  taker.timed = false;
  if (!job->labels->with_results()) start_clock(slot, now);
  return job;
}

void Work::start_clock(std::size_t slot, Time now) {
  Slot& started = slots_[slot];
  started.timed = started.timeout.count() > 0;
  started.started = now;
  if (started.timed) next_timeout_ = std::min(next_timeout_, now + started.timeout);
}

void Work::checkpoint(std::size_t slot, std::string bytes) {
  if (!slots_[slot].busy) return;
  slots_[slot].checkpoint = std::move(bytes);
  has_notes_ = true;
}

void Work::progress(std::size_t slot, std::string text) {
  if (!slots_[slot].busy) return;
  text.resize(std::min(text.size(), limits::progress_bytes));
  slots_[slot].progress = std::move(text);
  has_notes_ = true;
}

void Work::note_stderr(std::size_t slot, std::string_view bytes) {
  if (!slots_[slot].busy) return;
  slots_[slot].log.append(bytes);
  has_notes_ = has_notes_ || slots_[slot].log.has_answer();
}

std::optional<std::size_t> Work::slot_of(JobId job, std::uint64_t lease) const {
  const auto found = std::ranges::find_if(slots_, [&](const Slot& slot) {
    return slot.busy && slot.job == job && raw(slot.lease) == lease;
  });
  return found == slots_.end() ? std::nullopt : std::optional{found - slots_.begin()};
}

void Work::tail(const wire::Tail& tail) {
  const auto slot = slot_of(tail.job(), tail.lease());
  if (!slot) return;
  slots_[*slot].log.ask(tail);
  has_notes_ = has_notes_ || slots_[*slot].log.has_answer();
}

void Work::finish(std::size_t slot, Time now, Time unix_offset, wire::Run&& run) {
  Slot& done = slots_[slot];
  if (!done.busy) return;  // It was abandoned.
  done.busy = false;
  done.progress.reset();
  done.log.move_to(run);
  --running_;
  --loads_[done.handler].running;
  std::erase(stops_, slot);

  if (run.end() == wire::Run::INTERRUPTED && done.stop == StopCause::timeout) {
    run.set_end(wire::Run::FAILED);
    run.set_cut_short(true);
    run.set_error("timed out after " + format_duration(done.timeout));
  }
  if (run.end() == wire::Run::INTERRUPTED && done.stop == StopCause::drain) {
    drain_interrupted_ = true;
  }
  if (run.end() != wire::Run::HANDED_BACK) {
    using std::chrono::milliseconds;
    run.set_started_at(duration_cast<milliseconds>(done.started + unix_offset).count());
    run.set_finished_at(duration_cast<milliseconds>(now + unix_offset).count());
    prefetch_.job_took(now - done.started);
  }
  if (run.end() == wire::Run::SUCCEEDED) done.checkpoint.reset();
  collect_checkpoint(done);
  const bool others_wait = run.end() == wire::Run::SNOOZED && run.snooze_scope() != wire::Run::JOB;
  reports_.add_run(done.job, done.lease, std::move(run));
  if (!others_wait) return;
  // The producer knows which of these, and of those on their way, have to.
  hand_back_all();
  returns_end_ = reports_.next_number();
}

void Work::request_stop(std::size_t slot, StopCause cause) {
  StopCause& later = slots_[slot].later_stop;
  if (cause != StopCause::timeout && later == StopCause::none) later = cause;
  if (!slots_[slot].busy || slots_[slot].stop != StopCause::none) return;
  slots_[slot].stop = cause;
  stops_.push_back(slot);
}

void Work::stop(const wire::Stop& stop) {
  std::set<std::pair<std::uint64_t, JobId>> listed;
  for (const wire::LeasedJobs& lease : stop.leases()) {
    for (const JobId job : lease.jobs()) listed.emplace(lease.lease(), job);
  }
  hand_back_if([&](const Waiting& waiting) {
    return listed.contains({raw(waiting.job.lease), waiting.job.id});
  });
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (listed.contains({raw(slots_[slot].lease), slots_[slot].job})) {
      request_stop(slot, StopCause::producer);
    }
  }
}

void Work::stop_all() {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) request_stop(slot, StopCause::drain);
}

StopCause Work::stop_cause(std::size_t slot, bool wants_more_time) {
  Slot& own = slots_[slot];
  if (wants_more_time && own.later_stop != StopCause::none) own.stop = own.later_stop;
  return own.stop;
}

void Work::abandon_all(Time now, Time unix_offset) {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    finish(slot, now, unix_offset, ended(wire::Run::INTERRUPTED));
  }
}

void Work::expire(Time now) {
  if (reports_.oldest_number() >= returns_end_) returns_end_ = 0;
  if (now >= next_expiry_) {
    next_expiry_ = never;
    bool expired = false;  // What waits behind such a job goes too, or it would overtake it.
    hand_back_if([&](const Waiting& waiting) {
      expired = expired || now >= waiting.expires;
      if (expired || is_closed(waiting.job.handler)) return true;
      next_expiry_ = std::min({next_expiry_, waiting.expires, now + limits::prefetch_age});
      return false;
    });
    if (expired) {
      prefetch_.forget();
      returns_end_ = reports_.next_number();
    }
  }
  if (now >= next_timeout_) {
    next_timeout_ = never;
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
      if (!slots_[slot].busy || !slots_[slot].timed) continue;
      const Time due = slots_[slot].started + slots_[slot].timeout;
      if (now >= due) {
        request_stop(slot, StopCause::timeout);
      } else {
        next_timeout_ = std::min(next_timeout_, due);
      }
    }
  }
}

void Work::collect_checkpoint(Slot& slot) {
  if (!slot.checkpoint) return;
  reports_.add_checkpoint(slot.job, slot.lease, std::move(*slot.checkpoint));
  slot.checkpoint.reset();
}

void Work::collect_notes(wire::Reports& message) {
  has_notes_ = false;
  std::size_t log_bytes = 0;
  for (Slot& slot : slots_) {
    collect_checkpoint(slot);
    if (slot.log.has_answer() && log_bytes >= 4 * limits::mib) {
      has_notes_ = true;
    } else if (slot.log.has_answer()) {
      wire::LogPart& part = *message.add_logs();
      part.set_job(slot.job);
      part.set_lease(raw(slot.lease));
      slot.log.answer(part);
      log_bytes += part.text().size();
    }
    if (!slot.progress) continue;
    wire::Progress& progress = *message.add_progress();
    progress.set_job(slot.job);
    progress.set_lease(raw(slot.lease));
    progress.set_text(std::move(*slot.progress));
    slot.progress.reset();
  }
}

std::vector<std::size_t> Work::collect_stops() { return std::exchange(stops_, {}); }

void Work::set_capacity(std::size_t handler, std::size_t jobs) {
  jobs = std::min(jobs, slots_.size());
  capacity_ = capacity_ + jobs - std::exchange(loads_[handler].capacity, jobs);
  if (jobs < slots_.size()) {
    reduced_.insert(handler);
  } else {
    reduced_.erase(handler);
  }
}

bool Work::is_closed(std::size_t handler) const {
  const Load& load = loads_[handler];
  return load.capacity == 0 || (!load.has_room() && running_ < ready_slots());
}

std::vector<std::size_t> Work::closed_handlers() const {
  std::vector<std::size_t> closed;
  for (const std::size_t handler : reduced_) {
    if (is_closed(handler)) closed.push_back(handler);
  }
  return closed;
}

void Work::list_held(wire::Hello& hello) const {
  for (const Slot& slot : slots_) {
    if (slot.busy) consumer::list_held(hello, raw(slot.lease), slot.job);
  }
  for (const Waiting& waiting : waiting_) {
    consumer::list_held(hello, raw(waiting.job.lease), waiting.job.id);
  }
}

}  // namespace drainq::consumer
