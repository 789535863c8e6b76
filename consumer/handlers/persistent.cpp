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

PersistentHandler::PersistentHandler(const Post& post, Program program, Guardian& guardian)
    : post_(post),
      program_(std::move(program)),
      jobs_in_each_(std::max(program_.command.per_process, 1U)),
      berths_(most_processes(post_.slots, program_.command)) {
  const std::size_t twins = jobs_in_each_ > 1 ? berths_.size() / 2 : 0;
  const auto usual = guardian.reserve(berths_.size() - twins);
  const auto spare = guardian.reserve_last(twins);
  for (std::size_t i = 0; i < usual.size(); ++i) berths_[i].entry = &usual[i];
  for (std::size_t i = 0; i < twins; ++i) {
    Berth& twin = berths_[twins + i];
    twin.entry = &spare[i];
    twin.twin = &berths_[i];
    berths_[i].twin = &twin;
  }
  post_.host.set_capacity(post_.handler, 0);
  const std::scoped_lock lock{mutex_};
  const std::size_t at_first = program_.command.on_demand ? 1 : usual.size();
  for (std::size_t i = 0; i < at_first; ++i) wake(berths_[i]);
}

// Keepers look at each other's berths, so all must have ended before any berth goes.
PersistentHandler::~PersistentHandler() {
  close(close_by_);
  for (Berth& berth : berths_) {
    if (berth.keeper.joinable()) berth.keeper.join();
  }
}

void PersistentHandler::close(std::chrono::steady_clock::time_point deadline) {
  close_by_ = deadline;
  const std::scoped_lock lock{mutex_};
  closing_ = true;
  if (program_.fork_server) program_.fork_server->close();
  for (Berth& berth : berths_) berth.keeper.request_stop();
}

// ---- Which process gets a job

bool PersistentHandler::has_room(const Berth& berth) const {
  const std::uint64_t most = program_.command.max_jobs;
  return berth.state == State::open && berth.jobs < jobs_in_each_ &&
         (most == 0 || berth.given < most);
}

bool PersistentHandler::start(Assignment assignment) {
  const std::scoped_lock lock{mutex_};
  Berth* best = nullptr;
  for (Berth& berth : berths_) {
    if (has_room(berth) && (best == nullptr || berth.jobs < best->jobs)) best = &berth;
    if (best != nullptr && best->jobs == 0) break;
  }
  if (best != nullptr && waiting_.empty()) {
    // The keeper looks for arrivals before each wait.
    if (best->arrivals.empty() && best->keeper.get_id() != std::this_thread::get_id()) {
      best->wakeup.notify();
    }
    best->arrivals.push_back(std::move(assignment));
    ++best->jobs;
    ++best->given;
    return true;
  }
  waiting_.push_back(std::move(assignment));
  const auto unused = std::ranges::find(berths_, State::unused, &Berth::state);
  if (program_.command.on_demand && unused != berths_.end() &&
      std::cmp_less(std::ranges::count(berths_, State::starting, &Berth::state), waiting_.size())) {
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
  for (const std::size_t slot : slots) post_.host.finish(slot, ended(wire::Run::HANDED_BACK));
}

void PersistentHandler::wake(Berth& berth) {
  if (closing_ || berth.state != State::unused) return;
  try {
    berth.keeper = std::jthread{[this, &berth](const std::stop_token& stop) { keep(berth, stop); }};
    berth.state = State::starting;
  } catch (const std::system_error& error) {
    log().error("cannot start a process for {}: {}", post_.name(), error.what());
  }
}

// Tells the host of the jobs that have ended. Those that wait for a process come before its next.
void PersistentHandler::report(Berth& berth, PersistentProcess& process) {
  std::vector<Assignment> waited;
  {
    const std::scoped_lock lock{mutex_};
    berth.jobs -= process.endings().size();
    for (; !waiting_.empty() && has_room(berth); waiting_.pop_front()) {
      waited.push_back(std::move(waiting_.front()));
      ++berth.jobs;
      ++berth.given;
    }
  }
  for (auto& [slot, run] : process.endings()) post_.host.finish(slot, std::move(run));
  process.endings().clear();
  for (Assignment& assignment : waited) {
    post_.host.start_clock(assignment.slot);
    process.add(std::move(assignment));
  }
}

// Jobs that have yet to reach its process go back.
void PersistentHandler::set_state(Berth& berth, State state) {
  std::unique_lock lock{mutex_};
  berth.state = state;
  berth.given = 0;
  const std::vector<Assignment> late = std::exchange(berth.arrivals, {});
  berth.jobs -= late.size();
  lock.unlock();
  for (const Assignment& each : late) post_.host.finish(each.slot, ended(wire::Run::HANDED_BACK));
}

// When it falls, the jobs that wait for a process go back: they may have counted on this one.
void PersistentHandler::set_capacity(Berth& berth, std::size_t jobs) {
  {
    const std::scoped_lock lock{capacity_mutex_};
    const std::size_t before = std::exchange(berth.capacity, jobs);
    if (before == jobs) return;
    capacity_ = capacity_ + jobs - before;
    // The first has shown that the others can start, so jobs may wait for them.
    if (!started_.exchange(true) && program_.command.on_demand) {
      for (Berth& other : berths_) other.capacity = 1;
      capacity_ = berths_.size();
    }
    post_.host.set_capacity(post_.handler, capacity_);
    if (jobs > before) return post_.host.set_trouble(post_.handler, {});
  }
  give_back_waiting(true);
}

void PersistentHandler::tell_trouble(const std::string& trouble) {
  const std::scoped_lock lock{capacity_mutex_};
  if (capacity_ == 0) post_.host.set_trouble(post_.handler, trouble);
}

// ---- A keeper

void PersistentHandler::keep(Berth& berth, const std::stop_token& stop) {
  const std::stop_callback on_stop{stop, [&berth] { berth.wakeup.notify(); }};
  for (Backoff backoff;;) {
    Life life;
    try {
      life = live_once(berth, stop);
    } catch (const std::exception& error) {
      life.end = error.what();
    }
    const bool is_last = stop.stop_requested() || post_.host.draining();
    if (is_last || !life.proved_itself) {
      set_state(berth, State::closed);
      set_capacity(berth, 0);
    }
    if (is_last) return;
    const std::string what = fmt::format("the handler of {} {}", post_.name(), life.end);
    if (!life.read_a_job) tell_trouble(what);
    if (life.proved_itself) backoff.reset();
    const auto delay = life.proved_itself ? std::chrono::milliseconds{0} : backoff.lengthen();
    log().log(life.planned ? spdlog::level::debug : spdlog::level::warn, "{}; starting it again{}",
              printable(what, limits::error_bytes),
              life.proved_itself ? "" : " in " + format_duration(delay));
    if (!Backoff::pause(delay, stop) || leave_to_twin(berth, life)) return;
    if (!life.proved_itself && post_.host.draining()) return;
  }
}

// One of the two is enough. The usual one stays if the spare cannot start, as for lack of a GPU.
bool PersistentHandler::leave_to_twin(Berth& berth, const Life& life) {
  const std::scoped_lock lock{mutex_};
  if (berth.twin == nullptr) return false;
  const bool gives_up = &berth > berth.twin && !life.proved_itself;
  if (gives_up) wake(*berth.twin);
  const State other = berth.twin->state;
  const bool leaves = gives_up || other == State::open || other == State::starting;
  berth.state = leaves ? State::unused : State::starting;
  return leaves;
}

PersistentHandler::Life PersistentHandler::live_once(Berth& berth, const std::stop_token& stop) {
  PersistentProcess process{post_, program_, *berth.entry, berth.wakeup, remarks_};
  process.await_ready(program_.command.start_timeout, stop);
  if (stop.stop_requested()) return {};

  set_state(berth, State::open);
  set_capacity(berth, jobs_in_each_);
  serve(berth, process, stop);
  const bool retires = process.usable() && !stop.stop_requested();
  const bool is_awaited = program_.command.on_demand && process.proved_itself();
  if (!is_awaited) set_capacity(berth, 0);
  set_state(berth, State::closed);
  if (retires) report(berth, process);
  Life life{.end = "ended: " + process.finish(retires ? Child::Clock::now() + limits::kill_delay
                                                      : close_by_.load()),
            .planned = (retires || process.was_stopped()) && process.proved_itself()};
  if (is_awaited) set_state(berth, State::starting);
  report(berth, process);
  life.proved_itself = process.proved_itself();
  life.read_a_job = process.read_a_job();
  return life;
}

// The last jobs of a process are left unreported, or their slots would be given more for it.
void PersistentHandler::serve(Berth& berth, PersistentProcess& process,
                              const std::stop_token& stop) {
  const std::uint64_t most_jobs = program_.command.max_jobs;
  constexpr auto no_time = Child::Clock::time_point::max();
  bool retiring = false;
  auto twin_due = no_time;
  Child::Clock::time_point next_weighing;
  const auto retire_if = [&](bool is_due) {
    // Short jobs end first, and then the next process takes this one's place and number.
    constexpr std::chrono::seconds longest_wait{1};
    if (is_due && !std::exchange(retiring, true) && berth.twin != nullptr) {
      twin_due = Child::Clock::now() + longest_wait;
    }
    if (!retiring || process.jobs() == 0) return;
    set_state(berth, State::closed);
    set_capacity(berth, process.jobs());
    if (Child::Clock::now() < twin_due) return;
    twin_due = no_time;
    const std::scoped_lock lock{mutex_};
    wake(*berth.twin);
  };
  try {
    while (process.usable() && !stop.stop_requested()) {
      retire_if(!retiring && (process.unfit() || is_too_large(process, next_weighing)));
      if (retiring && process.jobs() == 0) return;
      report(berth, process);
      std::unique_lock lock{mutex_};
      std::vector<Assignment> arrivals = std::exchange(berth.arrivals, {});
      lock.unlock();
      for (Assignment& assignment : arrivals) process.add(std::move(assignment));
      retire_if(most_jobs != 0 && process.jobs_taken() >= most_jobs);
      process.step(twin_due);
    }
  } catch (const std::exception& error) {
    log().error("cannot go on with the handler of {}: {}", post_.name(), printable(error.what()));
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
  log().info("a process of {} has {} MiB, which is past --max-memory: it is replaced", post_.name(),
             bytes / limits::mib);
  return true;
}

}  // namespace drainq::consumer
