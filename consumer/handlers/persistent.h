#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/os/descriptor.h"
#include "consumer/handlers/cleanup_process.h"
#include "consumer/handlers/handler.h"
#include "consumer/handlers/persistent_process.h"
#include "consumer/handlers/process_log.h"
#include "consumer/handlers/program.h"

namespace drainq::consumer {

// Keeps long-lived processes, and gives each job to the one that has fewest. Each has one thread,
// its supervisor, which starts it, speaks with it and replaces it, so a job that waits in one costs
// no thread.
class PersistentHandler final : public BackgroundHandler {
 public:
  static std::size_t most_processes(std::size_t slots, const HandlerCommand& command);

  PersistentHandler(const HandlerSetup& setup, Program program, CleanupProcess& cleanup);
  ~PersistentHandler() override;

  bool start(Assignment assignment) override;
  void give_back_waiting(bool all) override;
  [[nodiscard]] bool has_started() const override { return started_; }
  void close(std::chrono::steady_clock::time_point deadline) override;

 private:
  enum class State : std::uint8_t {
    unused,    // It has no supervisor.
    starting,  // Jobs may wait for it.
    open,
    closed,
  };

  // It holds one process, and then those that replace it.
  struct Place {
    CleanupProcess::Entry* entry = nullptr;
    Place* twin = nullptr;  // Takes over while this one's process retires with long jobs.
    Wakeup wakeup;
    std::size_t capacity = 0;  // Under `capacity_mutex_`, and the rest under `mutex_`.
    State state = State::unused;
    std::size_t jobs = 0;
    std::uint64_t given = 0;  // To its present process.
    std::vector<Assignment> arrivals;
    std::jthread supervisor;
  };

  struct ProcessEnd {
    std::string end;
    bool planned = false;  // Its end.
    bool has_worked = false;
    bool read_a_job = false;
  };

  // Under `mutex_`.
  [[nodiscard]] bool has_room(const Place& place) const;
  void wake(Place& place);

  void supervise(Place& place, const std::stop_token& stop);
  bool leave_to_twin(Place& place, const ProcessEnd& outcome);
  ProcessEnd run_process(Place& place, const std::stop_token& stop);
  void serve(Place& place, PersistentProcess& process, const std::stop_token& stop);
  [[nodiscard]] bool is_too_large(const PersistentProcess& process,
                                  Child::Clock::time_point& next_weighing) const;
  void report(Place& place, PersistentProcess& process);
  void set_state(Place& place, State state);
  void set_capacity(Place& place, std::size_t jobs);
  void tell_trouble(const std::string& trouble);

  HandlerSetup setup_;
  Program program_;
  std::size_t jobs_in_each_;
  Remarks remarks_;
  std::atomic<std::chrono::steady_clock::time_point> close_by_{};
  std::atomic<bool> started_ = false;

  std::mutex capacity_mutex_;  // Taken before the pool's lock, which is taken before `mutex_`.
  std::size_t capacity_ = 0;

  std::mutex mutex_;
  std::deque<Assignment> waiting_;  // For a process.
  bool closing_ = false;
  std::vector<Place> places_;
};

}  // namespace drainq::consumer
