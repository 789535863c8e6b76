#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "consumer/core/work.h"

namespace drainq::consumer {

// Both are called under the pool's lock, so they neither wait nor call the core.
struct StepCaller {
  std::function<void(wire::StepAnswer)> reply;  // Once, unless the step is dropped first.
  std::function<bool()> is_busy = {};           // Whether the run is at work outside any step.
};

// The steps of the running jobs, for every kind of handler. It has the rules that hold within one
// run: each name once, when a failure is stored, and when a wait gives up the slot.
class Steps {
 public:
  Steps(Work& work, UnacknowledgedReports& reports) : work_(work), reports_(reports) {}

  void call(std::size_t slot, wire::StepCall call, StepCaller caller, Time now);
  void receive(wire::Acknowledgement& message, Time now);
  // Asks again about the waits that stay in place, and suspends the runs that do nothing else.
  void advance(Time now, bool draining);
  void finish(std::size_t slot, wire::Run& run);

  // The exit status with which a command passes on a timeout or a child's failure, if its last step
  // met one.
  [[nodiscard]] std::optional<int> final_status(std::size_t slot) const;
  [[nodiscard]] bool awaits_answers() const { return !asked_.empty(); }
  [[nodiscard]] bool wants_turn() const { return wants_turn_; }
  [[nodiscard]] Time deadline() const { return deadline_; }

 private:
  // From a step's BEGIN until the handler has its outcome.
  struct Open {
    wire::StepCall call;
    StepCaller caller;
    Time began{};
    std::uint64_t report = 0;  // That awaits its answer.
    // Once the producer has said that it waits.
    std::optional<wire::StepAnswer> waiting;
    Time due = never;
    Time ask_at = never;
  };
  using Opens = std::map<std::string, Open>;
  struct Run {
    Opens open;
    std::unordered_set<std::string> used;
    // Their names may be used again until the run goes on. Then the new ones are stored.
    std::vector<wire::StepCall> failures;
    std::optional<std::uint32_t> ahead_from = 0;
    Time quiet_from{};         // Another step may begin until then.
    bool has_dropped = false;  // Such a step may be stored all the same, and be begun again.
    std::optional<int> final_status;
    std::optional<wire::Suspension> suspension;
  };

  void begin(std::size_t slot, wire::StepCall& call, StepCaller& caller, Time now);
  void end(std::size_t slot, wire::StepCall& call, StepCaller& caller, Time now);
  void ask(std::size_t slot, Open& open);
  void hear(std::size_t slot, Opens::iterator open, wire::StepAnswer answer, Time now);
  void close(std::size_t slot, Opens::iterator open, Time now);
  Time advance(std::size_t slot, Time now, bool draining);
  static void suspend(Run& run);

  Work& work_;
  UnacknowledgedReports& reports_;
  std::unordered_map<std::size_t, Run> runs_;                               // By slot.
  std::map<std::uint64_t, std::pair<std::size_t, Opens::iterator>> asked_;  // By report.
  std::set<std::size_t> waiting_;  // The slots that may have a wait.
  Time deadline_ = never;
  bool wants_turn_ = false;
};

}  // namespace drainq::consumer
