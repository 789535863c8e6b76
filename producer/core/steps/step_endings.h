#pragma once

#include <string>
#include <string_view>

#include "producer/core/intake/submit.h"
#include "producer/core/ledger/agenda.h"

namespace drainq::producer {

// What follows the end of a job that has steps, a little in each turn:
//
//   it fails ──► its children are cancelled ──► and end ──► its undo jobs are made
//   a retry  ──► its cancelled children come back
//
// The job's head has all that this needs, so it goes on after the job is purged.
class StepEndings : public UsesParts {
 public:
  StepEndings(Parts& parts, Intake& intake) : UsesParts(parts), intake_(intake) {}

  void step(const Budget& budget);
  void purge();  // One step of erasing the rows of jobs that are gone.
  [[nodiscard]] bool busy() const { return agenda_.next().has_value(); }

  // Whether objection() can tell, in this turn.
  bool catch_up(const Budget& budget);
  // Why a final job may not be retried, or nothing. `from_step` may be empty.
  std::string objection(Job job, std::string_view from_step);
  void retry(Job job, std::string_view from_step, OutcomeReader& reader);

  void flush();

 private:
  using Kind = StepNews::Kind;
  using Head = StepRows::Head;
  enum class Going : std::uint8_t { on, next_turn, at_rest };

  void collect();
  bool work(Kind kind, const Budget& budget);
  void note_undo(JobId id, std::uint32_t number, bool succeeded);
  void note_failure(JobId id);
  Going advance(JobId id, const Budget& budget);
  Going visit_children(JobId id, BatchNumber batch, const Budget& budget);
  void make_undo(JobId id, std::uint32_t number);
  void enter(JobId id, Head::Phase phase);
  void pay(JobId id);

  Intake& intake_;
  StepRows& rows_ = parts_.steps;
  Agenda<Kind::purged> agenda_{ledger_, Table::step_index, meta_.uses(Feature::steps)};
};

}  // namespace drainq::producer
