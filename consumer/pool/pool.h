#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "common/os/descriptor.h"
#include "common/os/files.h"
#include "common/pinned.h"
#include "consumer/core/core.h"
#include "consumer/handlers/cleanup_process.h"
#include "consumer/handlers/handler.h"

namespace drainq::consumer {

// Puts jobs into slots and gives them to their handlers, and holds the lock under which the
// handlers and the loop share the core. If any handler blocks, there is a worker for each slot.
class Pool final : public Host, Pinned {
 public:
  using MakeHandler = std::function<std::unique_ptr<Handler>(const HandlerSetup&)>;

  struct Turn {
    Actions actions;
    bool in_touch = false;
    bool can_report = false;
    bool handlers_started = false;
    std::string trouble;
  };

  // `make_handler` is called for each of `options.handlers`. `cleanup` may be null.
  Pool(const CoreOptions& options, const MakeHandler& make_handler, const CleanupProcess* cleanup);
  ~Pool();

  // Lets `feed` tell the core what has happened, turns it, and wakes and stops workers as it says.
  Turn turn(const std::function<void(Core&, Time now)>& feed);

  // Notified when the workers want a turn.
  [[nodiscard]] const Wakeup& wakeup() const { return wakeup_; }

  // Ends the workers, and gives the handlers' processes `max_wait` to exit. Returns false if a
  // worker is still in a handler; the pool then cannot be destroyed.
  bool close(Time max_wait);

  LockedCore core() override;
  void finish(std::size_t slot, wire::Run run) override;

 private:
  struct Slot {
    std::stop_source stop;
    JobId job = 0;  // The rest is of its latest job.
    std::size_t queue = 0;
    std::size_t handler = 0;
    std::uint32_t attempt = 0;
    // While its results are fetched the job is parked, and these two are the loop's alone.
    std::optional<Assignment> parked;
    std::optional<TemporaryFile> results;  // What DRAINQ_RESULTS names.
  };

  // One of the two pointers is set.
  struct Member {
    std::unique_ptr<Handler> handler;
    BlockingHandler* blocking = nullptr;
    BackgroundHandler* background = nullptr;
  };

  void work();
  std::optional<Assignment> next_for_a_worker(Time now);
  std::optional<Assignment> take(std::size_t slot, Time now,
                                 std::optional<std::size_t> handler = {});
  void hand_over(Assignment assignment);
  bool park(Assignment& assignment);
  void store_page(FetchedPage& fetched);
  wire::Run run_job(Assignment& assignment);
  void log_end(const Slot& slot, const wire::Run& run) const;
  void unlock_and_wake_loop(std::unique_lock<std::mutex>& lock);
  void unlock() override;
  void dismiss_workers();

  std::vector<std::string> queues_;
  const CleanupProcess* cleanup_;
  Wakeup wakeup_;

  std::mutex mutex_;  // Guards the members from here to `closing_`.
  Core core_;
  std::vector<Slot> slots_;
  std::deque<std::size_t> free_slots_;
  std::deque<Assignment> unparked_;   // For the workers.
  std::size_t started_handlers_ = 0;  // All before this one have started.
  std::size_t in_handlers_ = 0;
  bool loop_woken_ = false;
  bool closing_ = false;

  std::condition_variable work_arrived_;
  std::vector<Member> handlers_;
  bool has_workers_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace drainq::consumer
