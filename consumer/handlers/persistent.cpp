#include "consumer/handlers/persistent.h"

#include <spdlog/fmt/fmt.h>

#include <exception>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::consumer {

std::size_t PersistentHandler::most_processes(std::size_t slots, const HandlerCommand& command) {
  return command.per_process <= 1 ? slots : 2 * (1 + ((slots - 1) / command.per_process));
}

PersistentHandler::PersistentHandler(const HandlerSetup& setup, Program program,
                                     CleanupProcess& cleanup)
    : setup_(setup),
      program_(std::move(program)),
      jobs_in_each_(std::max(program_.command.per_process, 1U)),
      places_(most_processes(setup_.slots, program_.command)) {
  const std::size_t twins = jobs_in_each_ > 1 ? places_.size() / 2 : 0;
  const auto usual = cleanup.reserve(places_.size() - twins);
  const auto spare = cleanup.reserve_last(twins);
  for (std::size_t i = 0; i < usual.size(); ++i) places_[i].entry = &usual[i];
  for (std::size_t i = 0; i < twins; ++i) {
    Place& twin = places_[twins + i];
    twin.entry = &spare[i];
    twin.twin = &places_[i];
    places_[i].twin = &twin;
  }
  setup_.host.core()->set_capacity(setup_.handler, 0);
  const std::scoped_lock lock{mutex_};
  const std::size_t at_first = program_.command.on_demand ? 1 : usual.size();
  for (std::size_t i = 0; i < at_first; ++i) wake(places_[i]);
}

// Supervisors look at each other's places, so all must have ended before any place goes.
PersistentHandler::~PersistentHandler() {
  close(close_by_);
  for (Place& place : places_) {
    if (place.supervisor.joinable()) place.supervisor.join();
  }
}

void PersistentHandler::close(std::chrono::steady_clock::time_point deadline) {
  close_by_ = deadline;
  const std::scoped_lock lock{mutex_};
  closing_ = true;
  if (program_.fork_server) program_.fork_server->close();
  for (Place& place : places_) place.supervisor.request_stop();
}

// ---- Which process gets a job

bool PersistentHandler::has_room(const Place& place) const {
  const std::uint64_t most = program_.command.max_jobs;
  return place.state == State::open && place.jobs < jobs_in_each_ &&
         (most == 0 || place.given < most);
}

bool PersistentHandler::start(Assignment assignment) {
  const std::scoped_lock lock{mutex_};
  Place* best = nullptr;
  for (Place& place : places_) {
    if (has_room(place) && (best == nullptr || place.jobs < best->jobs)) best = &place;
    if (best != nullptr && best->jobs == 0) break;
  }
  if (best != nullptr && waiting_.empty()) {
    // The supervisor looks for arrivals before each wait.
    if (best->arrivals.empty() && best->supervisor.get_id() != std::this_thread::get_id()) {
      best->wakeup.notify();
    }
    best->arrivals.push_back(std::move(assignment));
    ++best->jobs;
    ++best->given;
    return true;
  }
  waiting_.push_back(std::move(assignment));
  const auto unused = std::ranges::find(places_, State::unused, &Place::state);
  if (program_.command.on_demand && unused != places_.end() &&
      std::cmp_less(std::ranges::count(places_, State::starting, &Place::state), waiting_.size())) {
    wake(*unused);
  }
  return false;
}

void PersistentHandler::give_back_waiting(bool all) {
  std::vector<std::size_t> slots;
  {
    const std::scoped_lock lock{mutex_};
    std::erase_if(waiting_, [&](const Assignment& each) {
      if (!all && !each.stop.stop_requested()) return false;
      slots.push_back(each.slot);
      return true;
    });
  }
  for (const std::size_t slot : slots) setup_.host.finish(slot, ended(wire::Run::HANDED_BACK));
}

void PersistentHandler::wake(Place& place) {
  if (closing_ || place.state != State::unused) return;
  try {
    place.supervisor =
        std::jthread{[this, &place](const std::stop_token& stop) { supervise(place, stop); }};
    place.state = State::starting;
  } catch (const std::system_error& error) {
    log().error("cannot start a process for {}: {}", setup_.name(), error.what());
  }
}

// Tells the host of the jobs that have ended. Those that wait for a process come before its next.
void PersistentHandler::report(Place& place, PersistentProcess& process) {
  std::vector<Assignment> waited;
  {
    const std::scoped_lock lock{mutex_};
    place.jobs -= process.endings().size();
    for (; !waiting_.empty() && has_room(place); waiting_.pop_front()) {
      waited.push_back(std::move(waiting_.front()));
      ++place.jobs;
      ++place.given;
    }
  }
  for (auto& [slot, run] : process.endings()) setup_.host.finish(slot, std::move(run));
  process.endings().clear();
  for (Assignment& assignment : waited) {
    setup_.host.core()->start_clock(assignment.slot, steady_time());
    process.add(std::move(assignment));
  }
}

// Jobs that have yet to reach its process go back.
void PersistentHandler::set_state(Place& place, State state) {
  std::unique_lock lock{mutex_};
  place.state = state;
  place.given = 0;
  const std::vector<Assignment> late = std::exchange(place.arrivals, {});
  place.jobs -= late.size();
  lock.unlock();
  for (const Assignment& each : late) setup_.host.finish(each.slot, ended(wire::Run::HANDED_BACK));
}

// When it falls, the jobs that wait for a process go back: they may have counted on this one.
void PersistentHandler::set_capacity(Place& place, std::size_t jobs) {
  {
    const std::scoped_lock lock{capacity_mutex_};
    const std::size_t before = std::exchange(place.capacity, jobs);
    if (before == jobs) return;
    capacity_ = capacity_ + jobs - before;
    // The first has shown that the others can start, so jobs may wait for them.
    if (!started_.exchange(true) && program_.command.on_demand) {
      for (Place& other : places_) other.capacity = 1;
      capacity_ = places_.size();
    }
    setup_.host.core()->set_capacity(setup_.handler, capacity_);
    if (jobs > before) return setup_.host.core()->set_trouble(setup_.handler, {});
  }
  give_back_waiting(true);
}

void PersistentHandler::tell_trouble(const std::string& trouble) {
  const std::scoped_lock lock{capacity_mutex_};
  if (capacity_ == 0) setup_.host.core()->set_trouble(setup_.handler, trouble);
}

// ---- A supervisor

void PersistentHandler::supervise(Place& place, const std::stop_token& stop) {
  const std::stop_callback on_stop{stop, [&place] { place.wakeup.notify(); }};
  for (Backoff backoff;;) {
    ProcessEnd outcome;
    try {
      outcome = run_process(place, stop);
    } catch (const std::exception& error) {
      outcome.end = error.what();
    }
    const bool is_last = stop.stop_requested() || setup_.host.core()->draining();
    if (is_last || !outcome.has_worked) {
      set_state(place, State::closed);
      set_capacity(place, 0);
    }
    if (is_last) return;
    const std::string what = fmt::format("the handler of {} {}", setup_.name(), outcome.end);
    if (!outcome.read_a_job) tell_trouble(what);
    if (outcome.has_worked) backoff.reset();
    const auto delay = outcome.has_worked ? std::chrono::milliseconds{0} : backoff.lengthen();
    log().log(outcome.planned ? spdlog::level::debug : spdlog::level::warn,
              "{}; starting it again{}", printable(what, limits::error_bytes),
              outcome.has_worked ? "" : " in " + format_duration(delay));
    if (!Backoff::pause(delay, stop) || leave_to_twin(place, outcome)) return;
    if (!outcome.has_worked && setup_.host.core()->draining()) return;
  }
}

// One of the two is enough. The usual one stays if the spare cannot start, as for lack of a GPU.
bool PersistentHandler::leave_to_twin(Place& place, const ProcessEnd& outcome) {
  const std::scoped_lock lock{mutex_};
  if (place.twin == nullptr) return false;
  const bool gives_up = &place > place.twin && !outcome.has_worked;
  if (gives_up) wake(*place.twin);
  const State other = place.twin->state;
  const bool leaves = gives_up || other == State::open || other == State::starting;
  place.state = leaves ? State::unused : State::starting;
  return leaves;
}

PersistentHandler::ProcessEnd PersistentHandler::run_process(Place& place,
                                                             const std::stop_token& stop) {
  PersistentProcess process{setup_, program_, *place.entry, place.wakeup, remarks_};
  process.await_ready(program_.command.start_timeout, stop);
  if (stop.stop_requested()) return {};

  set_state(place, State::open);
  set_capacity(place, jobs_in_each_);
  serve(place, process, stop);
  const bool retires = process.usable() && !stop.stop_requested();
  const bool is_awaited = program_.command.on_demand && process.has_worked();
  if (!is_awaited) set_capacity(place, 0);
  set_state(place, State::closed);
  if (retires) report(place, process);
  ProcessEnd outcome{
      .end = "ended: " +
             process.finish(retires ? Child::Clock::now() + limits::kill_delay : close_by_.load()),
      .planned = (retires || process.was_stopped()) && process.has_worked()};
  if (is_awaited) set_state(place, State::starting);
  report(place, process);
  outcome.has_worked = process.has_worked();
  outcome.read_a_job = process.read_a_job();
  return outcome;
}

// The last jobs of a process are left unreported, or their slots would be given more for it.
void PersistentHandler::serve(Place& place, PersistentProcess& process,
                              const std::stop_token& stop) {
  const std::uint64_t most_jobs = program_.command.max_jobs;
  constexpr auto no_time = Child::Clock::time_point::max();
  bool retiring = false;
  auto twin_due = no_time;
  Child::Clock::time_point next_weighing;
  const auto retire_if = [&](bool is_due) {
    // Short jobs end first, and then the next process takes this one's place and number.
    constexpr std::chrono::seconds longest_wait{1};
    if (is_due && !std::exchange(retiring, true) && place.twin != nullptr) {
      twin_due = Child::Clock::now() + longest_wait;
    }
    if (!retiring || process.jobs() == 0) return;
    set_state(place, State::closed);
    set_capacity(place, process.jobs());
    if (Child::Clock::now() < twin_due) return;
    twin_due = no_time;
    const std::scoped_lock lock{mutex_};
    wake(*place.twin);
  };
  try {
    while (process.usable() && !stop.stop_requested()) {
      retire_if(!retiring && (process.unfit() || is_too_large(process, next_weighing)));
      if (retiring && process.jobs() == 0) return;
      report(place, process);
      std::unique_lock lock{mutex_};
      std::vector<Assignment> arrivals = std::exchange(place.arrivals, {});
      lock.unlock();
      for (Assignment& assignment : arrivals) process.add(std::move(assignment));
      retire_if(most_jobs != 0 && process.jobs_taken() >= most_jobs);
      process.step(twin_due);
    }
  } catch (const std::exception& error) {
    log().error("cannot go on with the handler of {}: {}", setup_.name(), printable(error.what()));
  }
}

// A process takes one job whatever its size, or a low limit would let none run. Weighing one that
// has many threads is slow, so while it has jobs that takes a twentieth of the time at most.
bool PersistentHandler::is_too_large(const PersistentProcess& process,
                                     Child::Clock::time_point& next_weighing) const {
  if (program_.command.max_memory == 0 || process.jobs_taken() == 0) return false;
  const auto began = Child::Clock::now();
  if (began < next_weighing && process.jobs() > 0) return false;
  const std::uint64_t bytes = process.resident_bytes();
  next_weighing = began + (20 * (Child::Clock::now() - began));
  if (bytes <= program_.command.max_memory) return false;
  log().info("a process of {} has {} MiB, which is past --max-memory: it is replaced",
             setup_.name(), bytes / limits::mib);
  return true;
}

}  // namespace drainq::consumer
