#pragma once

#include <optional>
#include <span>

#include "producer/core/parts.h"

namespace drainq::producer {

// Answers what running jobs ask about their steps. A wait ends only here, when its job asks, so the
// code that runs now is the one that takes a signal.
class StepCalls : public UsesParts {
 public:
  using UsesParts::UsesParts;

  void begin_turn() { budget_.emplace(ledger_); }
  // Call these before the messages' runs are ended. A result of more than `most_bytes` is put off.
  void read_ahead(std::span<const Lifecycle::Reported> messages);
  void answer(Lifecycle::Reported& message, std::size_t most_bytes, wire::Acknowledgement& out);

 private:
  [[nodiscard]] Job leased(const wire::Reports& reports, const wire::Report& report) const;
  void answer(Job job, const wire::StepCall& call, const Principal* sender, wire::StepAnswer& out);
  wire::Step new_step(Job job, const wire::StepCall& call, const Principal* sender);
  void set_due(wire::Step& wait, const wire::StepCall& call);
  bool settle(Job job, wire::Step& wait, const wire::StepCall& call);
  bool have_ended(Job job, BatchNumber children, wire::Step& wait, const wire::StepCall& call);

  StepRows& rows_ = parts_.steps;
  std::optional<Budget> budget_;
};

}  // namespace drainq::producer
