#pragma once

#include <optional>
#include <span>

#include "producer/core/dependencies/prerequisite_check.h"
#include "producer/core/intake/debounce.h"

namespace drainq::producer {

// Turns Submits into jobs.
class Intake {
 public:
  Intake(Ledger& ledger, Meta& meta, Jobs& jobs, Backlog& backlog, PendingCancels& pending_cancels,
         Lifecycle& lifecycle, Dependencies& dependencies, PrerequisiteCheck& prerequisite_check)
      : ledger_(ledger),
        meta_(meta),
        jobs_(jobs),
        backlog_(backlog),
        lifecycle_(lifecycle),
        dependencies_(dependencies),
        prerequisite_check_(prerequisite_check),
        debounce_(meta, jobs, backlog, pending_cancels, lifecycle, dependencies) {}

  void foresee(std::span<const wire::Submit* const> requests);

  // Stores the inputs of `request` that its batch does not have yet. If the budget ends first there
  // is no answer, and a later turn is to call it again. Throws UsageError before anything has
  // changed.
  std::optional<wire::Submitted> submit(const wire::Submit& request, const Budget& budget);

  // For a Submit of one payload that the producer has made itself, under a new name.
  Job add_single(const wire::Submit& request, const Debounce::Plan& plan = {});

 private:
  std::optional<wire::Submitted> take(const wire::Submit& request, const Budget& budget);
  Job add(const wire::Submit& request, const wire::Submit::Part& part, BatchNumber batch, int from,
          int to, std::uint64_t index, const Debounce::Plan& plan);
  void add_stand_in(BatchNumber number, std::string_view payload, Job holder);
  bool append(BatchNumber number, const wire::Submit& request, const Budget& budget);
  void point_to(Job holder, bool to_its_batch, wire::Submitted& answer);

  Ledger& ledger_;
  Meta& meta_;
  Jobs& jobs_;
  Backlog& backlog_;
  Lifecycle& lifecycle_;
  Dependencies& dependencies_;
  PrerequisiteCheck& prerequisite_check_;
  Debounce debounce_;
};

}  // namespace drainq::producer
