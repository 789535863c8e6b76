#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <span>
#include <string_view>
#include <thread>

#include "consumer/handlers/checkpoint_file.h"
#include "consumer/handlers/child.h"
#include "consumer/handlers/cleanup_process.h"
#include "consumer/handlers/handler.h"
#include "consumer/handlers/program.h"

namespace drainq::consumer {

// Starts a process for each job. If that cannot be done the fault is not the job's: it goes back,
// and the handler takes no more until its program looks fit again.
class CommandHandler final : public BlockingHandler {
 public:
  // `entries` has one for each slot.
  CommandHandler(const HandlerSetup& setup, Program program, const CleanupProcess& cleanup,
                 std::span<CleanupProcess::Entry> entries);

  wire::Run run(std::size_t slot, Job& job, const std::stop_token& stop) override;

 private:
  wire::Run supervise(std::size_t slot, Child& child, CheckpointFile& checkpoint,
                      const std::stop_token& stop);
  wire::Run break_down(std::string_view cause);
  void tell_trouble(std::string_view cause, std::chrono::milliseconds delay);
  void mend(std::chrono::milliseconds delay, const std::stop_token& stop);

  HandlerSetup setup_;
  Program program_;
  const CleanupProcess& cleanup_;
  std::span<CleanupProcess::Entry> entries_;

  std::atomic<bool> started_one_ = false;  // Since the last breakdown.
  std::mutex mutex_;                       // Guards the rest.
  bool broken_ = false;
  Backoff backoff_;
  std::jthread mender_;
};

}  // namespace drainq::consumer
