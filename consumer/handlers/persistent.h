#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "consumer/handlers/guardian.h"
#include "consumer/handlers/handler.h"
#include "consumer/handlers/persistent_process.h"
#include "consumer/handlers/program.h"

namespace drainq::consumer {

// Keeps a long-lived process for each slot. A thread of its own starts and replaces each, so that
// meanwhile the slot can work for other queues.
class PersistentHandler final : public Handler {
 public:
  PersistentHandler(Post post, Program program, Guardian& guardian);

  wire::Run run(std::size_t slot, Job& job, const std::stop_token& stop) override;
  [[nodiscard]] bool has_started() const override { return started_; }
  void close(std::chrono::steady_clock::time_point deadline) override;

 private:
  struct Berth {
    std::mutex mutex;                      // Held while a job runs.
    PersistentProcess* process = nullptr;  // While one is ready.
  };

  struct Life {
    std::string end;
    bool proved_itself = false;
  };

  void keep(std::size_t slot, const std::stop_token& stop);
  Life live_once(std::size_t slot, const std::stop_token& stop);

  Post post_;
  Program program_;
  std::span<Guardian::Entry> entries_;
  std::vector<Berth> berths_;
  std::atomic<std::chrono::steady_clock::time_point> close_by_{};
  std::atomic<bool> started_ = false;
  std::vector<std::jthread> keepers_;
};

}  // namespace drainq::consumer
