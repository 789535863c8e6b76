#include "consumer/pool/pool.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::consumer {
namespace {

Time steady_time() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace

Pool::Pool(const CoreOptions& options, const MakeHandler& make_handler)
    : queues_(options.queues), core_(options, steady_time()), stop_sources_(options.slots) {
  for (std::size_t queue = 0; queue < queues_.size(); ++queue) {
    handlers_.push_back(make_handler({*this, options.slots, queue, queues_[queue]}));
  }
  try {
    for (std::size_t slot = 0; slot < options.slots; ++slot) {
      workers_.emplace_back([this, slot] { work(slot); });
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
  for (std::stop_source& source : stop_sources_) source.request_stop();
}

bool Pool::close(Time patience) {
  dismiss_workers();
  for (const auto& handler : handlers_) handler->close(std::chrono::steady_clock::now() + patience);
  const std::scoped_lock lock{mutex_};
  return in_handlers_ == 0;
}

Pool::Turn Pool::turn(const std::function<void(Core&, Time)>& feed) {
  Turn result;
  std::vector<std::stop_source> to_stop;
  bool wake_all = false;
  {
    const std::scoped_lock lock{mutex_};
    const Time now = steady_time();
    feed(core_, now);
    result = {.actions = core_.turn(now, unix_ms_now()),
              .in_touch = core_.in_touch(),
              .can_report = core_.can_report(),
              .handlers_started = std::ranges::all_of(handlers_, &Handler::has_started)};
    loop_woken_ = false;
    wake_all = result.actions.wake_workers + core_.running() == workers_.size();
    // The slot's next job gets a new source, so the stop can only reach the job that it is for.
    for (const std::size_t slot : result.actions.stop_slots) {
      to_stop.push_back(std::exchange(stop_sources_[slot], {}));
    }
  }
  for (std::stop_source& source : to_stop) source.request_stop();
  if (wake_all) {
    work_arrived_.notify_all();
  } else {
    for (std::size_t i = 0; i < result.actions.wake_workers; ++i) work_arrived_.notify_one();
  }
  return result;
}

void Pool::work(std::size_t slot) {
  std::unique_lock lock{mutex_};
  Time now = steady_time();
  while (!closing_) {
    std::optional<Job> job = core_.take(slot, now);
    if (!job) {
      if (core_.wants_turn() && !loop_woken_) {
        unlock_and_wake_loop(lock);
        lock.lock();
      } else {
        work_arrived_.wait(lock);
      }
      now = steady_time();
      continue;
    }
    const std::stop_token stop = stop_sources_[slot].get_token();
    ++in_handlers_;
    unlock_and_wake_loop(lock);
    wire::Run run = run_job(slot, *job, stop);
    lock.lock();
    --in_handlers_;
    now = steady_time();
    core_.finish(slot, now, std::move(run));
  }
}

wire::Run Pool::run_job(std::size_t slot, Job& job, const std::stop_token& stop) {
  try {
    wire::Run run = handlers_[job.queue]->run(slot, job, stop);
    if (run.end() == wire::Run::FAILED || run.end() == wire::Run::FAILED_FOR_GOOD) {
      log().info("job {} of {} failed on attempt {}: {}", job.id, queues_[job.queue], job.attempt,
                 printable(run.error(), limits::preview_bytes));
    }
    return run;
  } catch (const std::exception& error) {
    log().error("cannot run job {}: {}", job.id, printable(error.what()));
    return ended(wire::Run::FAILED, error.what());
  }
}

void Pool::unlock_and_wake_loop(std::unique_lock<std::mutex>& lock) {
  const bool wake = core_.wants_turn() && !std::exchange(loop_woken_, true);
  lock.unlock();
  if (wake) wakeup_.notify();
}

void Pool::checkpoint(std::size_t slot, std::string bytes) {
  std::unique_lock lock{mutex_};
  core_.checkpoint(slot, std::move(bytes));
  unlock_and_wake_loop(lock);
}

void Pool::progress(std::size_t slot, std::string text) {
  std::unique_lock lock{mutex_};
  core_.progress(slot, std::move(text));
  unlock_and_wake_loop(lock);
}

void Pool::set_ready(std::size_t slot, std::size_t queue, bool ready) {
  std::unique_lock lock{mutex_};
  core_.set_ready(slot, queue, ready);
  unlock_and_wake_loop(lock);
}

bool Pool::draining() {
  const std::scoped_lock lock{mutex_};
  return core_.draining();
}

}  // namespace drainq::consumer
