#pragma once

#include <optional>
#include <span>
#include <vector>

#include "producer/core/parts.h"
#include "producer/core/selections/receipts.h"
#include "producer/core/steps/step_endings.h"

namespace drainq::producer {

inline bool changes_jobs(const wire::Select& request) {
  return request.action() != wire::Select::LIST && !request.dry_run();
}

// Lists, retries and cancels jobs, a step at a time.
class Selections : public UsesParts {
 public:
  Selections(Parts& parts, StepEndings& endings) : UsesParts(parts), endings_(endings) {}

  // Throws UsageError before anything has changed.
  Progress answer(const wire::Select& request, wire::Selected& answer, Call& call);

 private:
  void step(const wire::Select& request, const Call& call, wire::Selected& answer);
  Filter filter_of(const wire::Select& request, const Rights& rights);
  std::optional<JobId> narrow(const wire::Match& match, std::vector<Job>& jobs,
                              OutcomeReader& reader);
  bool retry(const wire::Select& request, Job job, OutcomeReader& reader, wire::Selected& answer);
  void retry_duplicate(const wire::Select& request, Job job, OutcomeReader& reader,
                       wire::Selected& answer);
  std::size_t apply(const wire::Select& request, std::span<const Job> jobs, OutcomeReader& reader,
                    const Budget& budget, wire::Selected& answer);

  StepEndings& endings_;
  Receipts receipts_{ledger_};
};

}  // namespace drainq::producer
