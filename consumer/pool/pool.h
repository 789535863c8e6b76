#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "common/os/descriptor.h"
#include "consumer/core/core.h"
#include "consumer/handlers/handler.h"

namespace drainq::consumer {

// One worker thread for each slot, and the lock under which they and the loop share the core.
class Pool final : public Host {
 public:
  using MakeHandler = std::function<std::unique_ptr<Handler>(Post)>;

  struct Turn {
    Actions actions;
    bool in_touch = false;
    bool can_report = false;
    bool handlers_started = false;
  };

  // `make_handler` is called for each queue.
  Pool(const CoreOptions& options, const MakeHandler& make_handler);
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  Pool(Pool&&) = delete;
  Pool& operator=(Pool&&) = delete;

  // Lets `feed` tell the core what has happened, turns it, and wakes and stops workers as it says.
  Turn turn(const std::function<void(Core&, Time now)>& feed);

  // Notified when the workers want a turn.
  [[nodiscard]] const Wakeup& wakeup() const { return wakeup_; }

  // Ends the workers, and gives the handlers' processes `patience` to exit. Returns false if a
  // worker is still in a handler; the pool then cannot be destroyed.
  bool close(Time patience);

  void checkpoint(std::size_t slot, std::string bytes) override;
  void progress(std::size_t slot, std::string text) override;
  void set_ready(std::size_t slot, std::size_t queue, bool ready) override;
  [[nodiscard]] bool draining() override;

 private:
  void work(std::size_t slot);
  wire::Run run_job(std::size_t slot, Job& job, const std::stop_token& stop);
  void unlock_and_wake_loop(std::unique_lock<std::mutex>& lock);
  void dismiss_workers();

  std::vector<std::string> queues_;
  Wakeup wakeup_;

  std::mutex mutex_;  // Guards the members from here to `closing_`.
  Core core_;
  std::vector<std::stop_source> stop_sources_;
  std::size_t in_handlers_ = 0;
  bool loop_woken_ = false;
  bool closing_ = false;

  std::condition_variable work_arrived_;
  std::vector<std::unique_ptr<Handler>> handlers_;
  std::vector<std::jthread> workers_;
};

}  // namespace drainq::consumer
