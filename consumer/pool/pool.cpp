#include "consumer/pool/pool.h"

#include <algorithm>
#include <exception>
#include <numeric>
#include <optional>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::consumer {

Pool::Pool(const CoreOptions& options, const MakeHandler& make_handler,
           const CleanupProcess* cleanup)
    : queues_(options.queues),
      cleanup_(cleanup),
      core_(options, steady_time()),
      slots_(options.slots),
      free_slots_(options.slots) {
  std::iota(free_slots_.begin(), free_slots_.end(), 0);
  for (std::size_t first = 0; first < queues_.size();) {
    const std::size_t count = std::ranges::equal_range(options.handlers, handlers_.size()).size();
    auto handler = make_handler({*this, options.slots, handlers_.size(), queues_,
                                 std::span{queues_}.subspan(first, count)});
    first += count;
    auto* const blocking = dynamic_cast<BlockingHandler*>(handler.get());
    auto* const background = dynamic_cast<BackgroundHandler*>(handler.get());
    handlers_.push_back({std::move(handler), blocking, background});
    has_workers_ = has_workers_ || blocking != nullptr;
  }
  try {
    while (has_workers_ && workers_.size() < options.slots) {
      workers_.emplace_back([this] { work(); });
    }
  } catch (...) {
    dismiss_workers();
    throw;
  }
}

Pool::~Pool() { dismiss_workers(); }

void Pool::dismiss_workers() {
  {
    const std::scoped_lock lock{mutex_};
    closing_ = true;
  }
  work_arrived_.notify_all();
  for (Slot& slot : slots_) slot.stop.request_stop();
}

bool Pool::close(Time max_wait) {
  dismiss_workers();
  const auto deadline = std::chrono::steady_clock::now() + max_wait;
  for (const Member& member : handlers_) member.handler->close(deadline);
  const std::scoped_lock lock{mutex_};
  return in_handlers_ == 0;
}

Pool::Turn Pool::turn(const std::function<void(Core&, Time)>& feed) {
  Turn result;
  std::vector<std::stop_source> to_stop;
  bool wake_all = false;
  bool drain_begins = false;
  {
    const std::scoped_lock lock{mutex_};
    const Time now = steady_time();
    drain_begins = !core_.draining();
    feed(core_, now);
    drain_begins = drain_begins && core_.draining();
    while (started_handlers_ < handlers_.size() &&
           handlers_[started_handlers_].handler->has_started()) {
      ++started_handlers_;
    }
    result = {.actions = core_.turn(now, unix_ms_now()),
              .in_touch = core_.in_touch(),
              .can_report = core_.can_report(),
              .handlers_started = started_handlers_ == handlers_.size(),
              .trouble = std::string{core_.trouble()}};
    loop_woken_ = false;
    wake_all = result.actions.wake_workers + core_.work().running() == workers_.size();
    // The slot's next job gets a new source, so the stop can only reach the job that it is for.
    for (const std::size_t slot : result.actions.stop_slots) {
      to_stop.push_back(std::exchange(slots_[slot].stop, {}));
    }
    if (!has_workers_ && std::exchange(result.actions.wake_workers, 0) > 0) {
      next_for_a_worker(now);
      if (core_.wants_turn() && !result.actions.exit_code) result.actions.max_wait = {};
    }
  }
  for (std::stop_source& source : to_stop) source.request_stop();
  for (std::size_t i = 0; (drain_begins || !to_stop.empty()) && i < handlers_.size(); ++i) {
    if (BackgroundHandler* each = handlers_[i].background) each->give_back_waiting(drain_begins);
  }
  for (FetchedPage& page : std::exchange(result.actions.pages, {})) store_page(page);
  if (wake_all) {
    work_arrived_.notify_all();
  } else {
    for (std::size_t i = 0; i < result.actions.wake_workers; ++i) work_arrived_.notify_one();
  }
  return result;
}

bool Pool::park(Assignment& assignment) {
  if (!assignment.job.labels->with_results()) return false;
  slots_[assignment.slot].parked = std::move(assignment);
  return true;
}

void Pool::store_page(FetchedPage& fetched) {
  auto& [slot, page] = fetched;
  Slot& own = slots_[slot];
  if (!own.parked) return;  // An earlier page could not be stored.
  try {
    if (!page.has_give_up()) {
      if (!own.results) {
        // Not in the slot's own folder: making one costs more than all else that a short job needs.
        const auto folder =
            cleanup_ != nullptr ? cleanup_->folder() : std::filesystem::temp_directory_path();
        own.results.emplace(folder / "drainq-results-");
      }
      write_all(own.results->file.get(), page.lines());
      if (page.has_next()) return;
      own.results->file.close();
    }
  } catch (const std::system_error& error) {
    *page.mutable_give_up() =
        ended(wire::Run::FAILED,
              std::string{"cannot store the results of its prerequisites: "} + error.what());
  }

  std::unique_lock lock{mutex_};
  Assignment assignment = std::move(*own.parked);
  own.parked.reset();
  if (!page.has_give_up() && core_.work().is_over_capacity(own.handler)) {
    *page.mutable_give_up() = ended(wire::Run::HANDED_BACK);
  }
  if (page.has_give_up()) {
    own.results.reset();
    log_end(own, page.give_up());
    core_.finish(slot, steady_time(), std::move(*page.mutable_give_up()));
    free_slots_.push_back(slot);
    lock.unlock();
    return wakeup_.notify();
  }
  assignment.job.results_file = own.results->path;
  if (handlers_[own.handler].background != nullptr) return hand_over(std::move(assignment));
  unparked_.push_back(std::move(assignment));
  work_arrived_.notify_one();
}

void Pool::hand_over(Assignment assignment) {
  const std::size_t slot = assignment.slot;
  BackgroundHandler& handler = *handlers_[assignment.job.handler].background;
  if (!handler.start(std::move(assignment))) core_.work().stop_clock(slot);
}

// Starts background jobs until it comes to one that needs a thread, or none can start.
std::optional<Assignment> Pool::next_for_a_worker(Time now) {
  if (!unparked_.empty()) {
    Assignment assignment = std::move(unparked_.front());
    unparked_.pop_front();
    return assignment;
  }
  while (!free_slots_.empty()) {
    std::optional<Assignment> assignment = take(free_slots_.front(), now);
    if (!assignment) break;
    free_slots_.pop_front();
    if (park(*assignment)) continue;
    if (handlers_[assignment->job.handler].background == nullptr) return assignment;
    hand_over(std::move(*assignment));
  }
  return std::nullopt;
}

std::optional<Assignment> Pool::take(std::size_t slot, Time now,
                                     std::optional<std::size_t> handler) {
  std::optional<Job> job = core_.take(slot, now, handler);
  if (!job) return std::nullopt;
  Slot& taken = slots_[slot];
  taken.job = job->id;
  taken.queue = job->queue;
  taken.handler = job->handler;
  taken.attempt = job->attempt;
  log().debug("job {} of {} starts attempt {}", job->id, queues_[job->queue], job->attempt);
  return Assignment{slot, std::move(*job), taken.stop.get_token()};
}

void Pool::work() {
  std::unique_lock lock{mutex_};
  Time now = steady_time();
  while (!closing_) {
    std::optional<Assignment> assignment = next_for_a_worker(now);
    if (!assignment) {
      if (core_.wants_turn() && !loop_woken_) {
        unlock_and_wake_loop(lock);
        lock.lock();
      } else {
        work_arrived_.wait(lock);
      }
      now = steady_time();
      continue;
    }
    ++in_handlers_;
    unlock_and_wake_loop(lock);
    wire::Run run = run_job(*assignment);
    const std::size_t slot = assignment->slot;
    assignment.reset();
    slots_[slot].results.reset();
    log_end(slots_[slot], run);
    lock.lock();
    --in_handlers_;
    now = steady_time();
    core_.finish(slot, now, std::move(run));
    free_slots_.push_front(slot);
  }
}

wire::Run Pool::run_job(Assignment& assignment) {
  auto& [slot, job, stop] = assignment;
  try {
    return handlers_[job.handler].blocking->run(slot, job, stop);
  } catch (const std::exception& error) {
    log().error("cannot run job {}: {}", job.id, printable(error.what()));
    return ended(wire::Run::FAILED, error.what());
  }
}

void Pool::finish(std::size_t slot, wire::Run run) {
  slots_[slot].results.reset();
  log_end(slots_[slot], run);
  std::unique_lock lock{mutex_};
  if (closing_) return;
  const Time now = steady_time();
  core_.finish(slot, now, std::move(run));
  // The usual case wakes no other thread.
  const std::size_t handler = slots_[slot].handler;
  if (std::optional<Assignment> next = take(slot, now, handler)) {
    if (!park(*next)) hand_over(std::move(*next));
  } else {
    free_slots_.push_back(slot);
    if (!has_workers_) next_for_a_worker(now);
    if (core_.work().waiting() > 0) work_arrived_.notify_one();
  }
  unlock_and_wake_loop(lock);
}

// It needs no lock: what it reads stays as it is until the slot is free.
void Pool::log_end(const Slot& slot, const wire::Run& run) const {
  const std::string& queue = queues_[slot.queue];
  switch (run.end()) {
    case wire::Run::SUCCEEDED:
      return log().debug("job {} of {} succeeded", slot.job, queue);
    case wire::Run::HANDED_BACK:
      return log().debug("job {} of {} goes back unstarted", slot.job, queue);
    case wire::Run::SNOOZED:
      return log().debug("job {} of {} is snoozed", slot.job, queue);
    case wire::Run::SUSPENDED:
      return log().debug("job {} of {} waits, and gives up its slot", slot.job, queue);
    case wire::Run::INTERRUPTED:
      return log().info("job {} of {} was stopped", slot.job, queue);
    default:
      return log().info("job {} of {} {} on attempt {}: {}", slot.job, queue,
                        run.end() == wire::Run::LOST ? "crashed" : "failed", slot.attempt,
                        printable(run.error(), limits::preview_bytes));
  }
}

void Pool::unlock_and_wake_loop(std::unique_lock<std::mutex>& lock) {
  const bool wake = core_.wants_turn() && !std::exchange(loop_woken_, true);
  lock.unlock();
  if (wake) wakeup_.notify();
}

Host::LockedCore Pool::core() {
  mutex_.lock();
  return {&core_, {this}};
}

void Pool::unlock() {
  std::unique_lock lock{mutex_, std::adopt_lock};
  unlock_and_wake_loop(lock);
}

}  // namespace drainq::consumer
