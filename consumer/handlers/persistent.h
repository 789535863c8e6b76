#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "common/os/descriptor.h"
#include "consumer/handlers/guardian.h"
#include "consumer/handlers/handler.h"
#include "consumer/handlers/persistent_process.h"
#include "consumer/handlers/process_log.h"
#include "consumer/handlers/program.h"

namespace drainq::consumer {

constexpr std::size_t processes_for(std::size_t slots, std::size_t per_process) {
  return 1 + ((slots - 1) / std::max<std::size_t>(per_process, 1));
}

// Keeps long-lived processes, among which the slots are dealt out. Each has one thread, its keeper,
// which starts it, speaks with it and replaces it, so a job that waits in one costs no thread.
class PersistentHandler final : public BackgroundHandler {
 public:
  PersistentHandler(const Post& post, Program program, Guardian& guardian);

  void start(Assignment assignment) override;
  [[nodiscard]] bool has_started() const override { return started_; }
  void close(std::chrono::steady_clock::time_point deadline) override;

 private:
  // The place of one process, and of those that replace it.
  struct Berth {
    std::vector<Assignment> collect();

    std::vector<std::size_t> slots;
    Guardian::Entry* entry = nullptr;
    Wakeup wakeup;
    std::mutex mutex;  // Guards the rest.
    std::vector<Assignment> arrivals;
    std::thread::id keeper;
  };

  struct Life {
    std::string end;
    bool proved_itself = false;
    bool read_a_job = false;
  };

  void keep(Berth& berth, const std::stop_token& stop);
  Life live_once(Berth& berth, const std::stop_token& stop);
  void serve(Berth& berth, PersistentProcess& process, const std::stop_token& stop);
  void report(PersistentProcess& process);
  void set_ready(Berth& berth, bool ready);
  void tell_trouble(const std::string& trouble);

  Post post_;
  Program program_;
  Remarks remarks_;
  std::vector<Berth> berths_;
  std::mutex ready_mutex_;
  std::size_t ready_berths_ = 0;
  std::atomic<std::chrono::steady_clock::time_point> close_by_{};
  std::atomic<bool> started_ = false;
  std::vector<std::jthread> keepers_;
};

}  // namespace drainq::consumer
