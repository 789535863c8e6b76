#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/os/descriptor.h"
#include "consumer/handlers/child.h"
#include "consumer/handlers/handler.h"
#include "consumer/handlers/persistent_lines.h"
#include "consumer/handlers/process_log.h"

namespace drainq::consumer {

// One process of a persistent handler, and what becomes of the jobs in it. For one thread.
class PersistentProcess {
 public:
  struct Ending {
    std::size_t slot = 0;
    wire::Run run;
  };

  // Each wait ends when `wakeup` is notified. Throws std::system_error.
  PersistentProcess(const HandlerSetup& setup, const Program& program, CleanupProcess::Entry& entry,
                    const Wakeup& wakeup, Remarks& remarks);

  // Waits for {"ready":true}, or until `stop`. Throws Error with the reason if it does not come.
  void await_ready(std::chrono::milliseconds timeout, const std::stop_token& stop);

  void add(Assignment assignment);

  // Sends what is due, waits until something happens or until `latest`, and deals with it.
  void step(Child::Clock::time_point latest);

  // Once it is not, or is no longer wanted: ends its input, lets it exit until `deadline`, and ends
  // the jobs that it still has. Returns how it ended.
  [[nodiscard]] bool usable() const { return !ended_ && !killed_; }
  std::string finish(Child::Clock::time_point deadline);

  // The jobs that have ended since these were last cleared.
  std::vector<Ending>& endings() { return endings_; }

  [[nodiscard]] std::size_t jobs() const { return jobs_.size() + deferred_.size(); }
  [[nodiscard]] std::uint64_t jobs_taken() const { return jobs_taken_; }
  [[nodiscard]] std::uint64_t resident_bytes() const { return child_.resident_bytes(); }
  // It must get no more jobs: it has said so, or has one that will not stop.
  [[nodiscard]] bool unfit() const { return unfit_; }
  [[nodiscard]] bool was_stopped() const { return child_.terminating(); }

  // Whether it answered a job, or was stopped through no fault of its own.
  [[nodiscard]] bool has_worked() const { return has_worked_; }
  [[nodiscard]] bool read_a_job() const { return read_a_job_; }

 private:
  struct Held {
    std::size_t slot = 0;
    std::size_t queue = 0;
    LeaseToken lease{};
    std::uint64_t line_start = 0;  // In all that has been queued for the process.
    std::stop_token stop;
    std::optional<std::stop_callback<std::function<void()>>> on_stop;
    std::optional<Child::Clock::time_point> stop_by;  // Once it has been told to stop.
    std::optional<wire::Run> forced_end;  // How it ends, whatever the process says from now on.
    bool may_have_ended = false;          // So the process need not answer the stop.
    bool stuck = false;                   // It has not stopped in time.
  };
  using Jobs = std::map<JobId, Held>;
  // The core fills it from any thread, and may keep it for longer than this process lasts.
  struct StepAnswers {
    struct Each {
      JobId job = 0;
      LeaseToken lease{};
      wire::StepAnswer answer;
    };
    std::mutex mutex;
    std::vector<Each> all;
  };

  void send();
  void pump(Child::Clock::time_point deadline);
  std::optional<std::string_view> next_line();
  [[nodiscard]] bool line_too_long() const;
  [[nodiscard]] bool stderr_is_the_jobs() const { return !shared_ && !own_log_; }

  void pass_on_stops();
  void tell_to_stop(JobId id, Held& job);
  Child::Clock::time_point enforce_stops();
  void give_more_time(JobId id, Held& job);
  void note_stuck(JobId id, Held& job);

  void interpret(std::string_view line);
  void call_step(JobId id, const Held& job, StepLine& said);
  void pass_on_step_answers();
  void take_notes(JobId id, Held& job, HandlerLine& said);
  void spoil(Jobs::iterator job, const std::string& cause, const HandlerLine& said);
  void kill(std::string cause);
  void end_job(Jobs::iterator job, wire::Run run);
  void end_remaining_jobs(const std::string& end);
  std::string explain_end();

  const HandlerSetup& setup_;
  const Wakeup& wakeup_;
  bool shared_;  // It takes several jobs, and so stops one by a line, not by a signal.
  bool reads_stop_lines_ = false;
  bool own_log_;
  Child child_;
  ProcessLog log_;

  std::atomic<bool> stop_arrived_ = false;
  std::shared_ptr<StepAnswers> step_answers_ = std::make_shared<StepAnswers>();
  Jobs jobs_;
  std::vector<Assignment> deferred_;  // Until an earlier run of the same job has been stopped.
  std::deque<std::pair<JobId, Child::Clock::time_point>> stopping_;  // The soonest first.
  std::deque<JobId> lately_ended_;                                   // In a shared process.
  std::vector<Ending> endings_;
  std::uint64_t jobs_taken_ = 0;
  std::size_t stuck_ = 0;
  Child::Clock::time_point read_at_;  // While a job is stuck: when its input was last seen empty.

  std::string sending_;          // The child is writing this,
  std::string queued_;           // and this comes next.
  std::uint64_t fed_bytes_ = 0;  // All that came before `queued_`.
  std::string lines_;            // From the process.
  std::size_t consumed_ = 0;     // Of `lines_`, as is the next.
  std::size_t searched_ = 0;

  bool unfit_ = false;
  bool ended_ = false;
  bool killed_ = false;  // It has been killed.
  std::string fault_;    // What for, if its jobs are to answer for it.
  bool has_worked_ = false;
  bool read_a_job_ = false;
};

}  // namespace drainq::consumer
