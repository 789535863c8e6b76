#include "producer/core/steps/step_endings.h"

#include <fmt/format.h>

#include <utility>
#include <vector>

#include "common/log.h"
#include "common/step.h"

namespace drainq::producer {
namespace {

bool is_ending(const stored::Steps& head) {
  return head.phase() != stored::Steps::NONE && head.phase() != stored::Steps::REVIVING;
}

JobId job_of(const AgendaTask& task) { return task.cursor != 0 ? task.cursor : task.subject; }

}  // namespace

void StepEndings::collect() {
  for (const auto& [kind, job, row] : std::exchange(jobs_.news.steps, {})) {
    row != 0 ? agenda_.add(kind, {row, job}) : agenda_.add_job(kind, job);
  }
}

void StepEndings::flush() {
  collect();
  agenda_.flush();
}

void StepEndings::step(const Budget& budget) {
  collect();
  for (;;) {
    const Kind kind = agenda_.next().value_or(Kind::purged);
    if (kind == Kind::purged || !work(kind, budget) || budget.spent()) return;
  }
}

void StepEndings::purge() {
  collect();
  for (const Budget budget{ledger_, 2}; agenda_.next() == Kind::purged && !budget.spent();) {
    work(Kind::purged, budget);
  }
}

// One page of tasks. Returns false if some have to wait for the next turn.
bool StepEndings::work(Kind kind, const Budget& budget) {
  const std::vector<AgendaTask> tasks = agenda_.take(kind, (ledger_.sizes().step_jobs / 64) + 1);
  if (ledger_.remote()) {
    const std::vector<JobId> ids = mapped(tasks, job_of);
    rows_.read_ahead_heads(ids);
    std::vector<Scan> scans;
    for (const AgendaTask& task : tasks) {
      const Head* head = rows_.find_head(job_of(task));
      if (kind <= Kind::dropped) scans.push_back(exactly(Table::steps, {{}, task.subject}));
      if (kind == Kind::purged && head != nullptr) {
        std::ranges::copy(rows_.rows_left(*head), std::back_inserter(scans));
      }
    }
    ledger_.read_ahead(std::move(scans));
    if (kind == Kind::changed) {
      jobs_.chunks.read_ahead(ids);
      rows_.read_ahead_undo(ids);
    }
  }
  jobs_.chunks.seal();
  bool goes_on = true;
  const std::size_t done = Budget{ledger_, 2}.work_through(tasks, [&](const AgendaTask& task) {
    const JobId id = job_of(task);
    const Head* head = rows_.find_head(id);
    if (head == nullptr) return;
    ledger_.charge(sizeof *head);
    if (kind <= Kind::dropped) {
      note_undo(id, StepRows::number_in(task.subject), kind == Kind::undone);
    } else if (kind == Kind::failed) {
      note_failure(id);
    } else if (kind == Kind::changed) {
      const Going going = advance(id, budget);
      if (going != Going::at_rest) agenda_.add(kind, task);
      goes_on = goes_on && going != Going::next_turn;
    } else if (head->phase() != Head::NONE) {
      rows_.edit(id).set_purged(true);
    } else {
      if (head->owes_parent()) pay(head->parent());
      // What is left of it is no longer to be looked at.
      rows_.edit(id).clear_owes_parent();
      rows_.edit(id).set_purged(true);
      if (!rows_.erase(id)) agenda_.add(kind, task);
    }
  });
  for (const AgendaTask& task : std::span{tasks}.subspan(done)) agenda_.add(kind, task);
  jobs_.chunks.seal();
  collect();
  return goes_on;
}

// One of the things that the job owes has ended.
void StepEndings::pay(JobId id) {
  for (bool pays = true; pays && rows_.find_head(id) != nullptr;) {
    Head& head = rows_.edit(id);
    head.set_owed(head.owed() - 1);
    pays = head.owed() == 0 && head.owes_parent();
    if (pays) head.clear_owes_parent();
    id = head.parent();
  }
}

void StepEndings::enter(JobId id, Head::Phase phase) {
  Head& head = rows_.edit(id);
  const bool was_ending = is_ending(head);
  head.set_phase(phase);
  head.set_cursor(phase == Head::UNDOING ? head.last_step() : 0);
  head.clear_job();
  if (was_ending && !is_ending(head)) pay(id);
  if (!was_ending && is_ending(head)) head.set_owed(head.owed() + 1);
  if (phase == Head::NONE && head.purged()) agenda_.add_job(Kind::purged, id);
}

void StepEndings::note_failure(JobId id) {
  const Head& head = *rows_.find_head(id);
  if (!head.has_children() && !head.has_undo()) return;
  enter(id, Head::CANCELLING);
  agenda_.add_job(Kind::changed, id);
  // A retry of the parent brings this job back, and so has to wait for its undo too.
  const Head* parent = head.parent() != 0 ? rows_.find_head(head.parent()) : nullptr;
  if (parent == nullptr || !is_ending(*parent) || head.owes_parent()) return;
  rows_.edit(id).set_owes_parent(true);
  rows_.edit(head.parent()).set_owed(parent->owed() + 1);
}

// A step whose undo job is deleted stands, as if that job had never been made.
void StepEndings::note_undo(JobId id, std::uint32_t number, bool succeeded) {
  const Head& head = *rows_.find_head(id);
  if (head.purged()) return;
  wire::Step step = rows_.get(head, number);
  if (step.status() != wire::Step::DONE || step.undo_job() == 0) return;
  succeeded ? step.set_status(wire::Step::UNDONE) : step.clear_undo_job();
  rows_.put(head, number, step);
  pay(id);
}

// It leaves off after each phase, so that the failures of cancelled children are noted first.
StepEndings::Going StepEndings::advance(JobId id, const Budget& budget) {
  const Head& head = *rows_.find_head(id);
  const Head::Phase phase = head.phase();
  if (phase == Head::NONE) {
    const Job job = jobs_.chunks.find(id);
    if (job && job.state().step_rows && !job.final()) rows_.note_event(job, Awaits::children);
    return Going::at_rest;
  }
  do {
    const auto [number, batch] = phase == Head::UNDOING ? rows_.previous_undo(head, head.cursor())
                                                        : rows_.next_children(head, head.cursor());
    if (number == 0) {
      enter(id, phase == Head::CANCELLING ? Head::AWAITING
                : phase == Head::AWAITING ? Head::UNDOING
                                          : Head::NONE);
      return head.phase() == Head::NONE ? Going::at_rest : Going::on;
    }
    if (phase == Head::UNDOING) {
      rows_.edit(id).set_cursor(number - 1);
      if (!StepRows::is_forgotten(head, number)) make_undo(id, number);
    } else {
      rows_.edit(id).set_cursor(number);
      if (const Going going = visit_children(id, batch, budget); going != Going::on) return going;
    }
  } while (!budget.spent());
  return Going::on;
}

// Deals with one chunk of the batch at the head's cursor, or moves the cursor on.
StepEndings::Going StepEndings::visit_children(JobId id, BatchNumber batch, const Budget& budget) {
  Head& head = rows_.edit(id);
  const bool revives = head.phase() == Head::REVIVING;
  const bool has_work = jobs_.batches.exists(batch) && !jobs_.batches.get(batch).expired() &&
                        (revives ? jobs_.batches.get(batch).cancelled() > 0 &&
                                       !StepRows::is_forgotten(head, head.cursor())
                                 : unfinished(jobs_.batches.get(batch)) > 0);
  if (has_work && head.phase() == Head::AWAITING) {
    jobs_.batches.edit(batch).set_watched(true);
    return Going::at_rest;
  }
  Chunk* chunk = has_work ? jobs_.chunks.next_in(batch, head.job()) : nullptr;
  if (chunk == nullptr) {
    head.set_cursor(head.cursor() + 1);
    head.clear_job();
    return Going::on;
  }
  if (revives &&
      (parts_.pending_cancels.sweeping() || !parts_.prerequisite_check.may_retry(budget))) {
    return Going::next_turn;
  }
  head.set_job(chunk->last() + 1);
  ledger_.charge(chunk->states.size() * sizeof(JobState));
  const std::vector<Job> children = jobs_where(*chunk, [&](Job child) {
    const JobState& state = child.state();
    // The parent has dealt with a cancel from before its last step.
    return child.batch() == batch &&
           (revives ? state.place == Place::cancelled && state.time >= head.since() &&
                          !state.unmet && !state.outdated && !jobs_.deleting(child)
                    : !state.final() && !state.stopping);
  });
  if (!revives) {
    parts_.sessions.cancel(children,
                           fmt::format("cancelled: its parent, job {}, did not succeed", id));
    return Going::on;
  }
  OutcomeReader reader{ledger_, OutcomeReader::Outputs::small};
  reader.read_ahead(children);
  parts_.lifecycle.read_ahead_retry(children);
  rows_.read_ahead_heads(children);
  for (const Job child : children) {
    if (rows_.head(child).owed() == 0 && !parts_.dependencies.closes_cycle(child)) {
      retry(child, {}, reader);
    }
  }
  jobs_.outcomes.rewrite(reader);
  return Going::on;
}

// Each is a batch of its own, and waits for the one that was made before it.
void StepEndings::make_undo(JobId id, std::uint32_t number) {
  Head& head = rows_.edit(id);
  wire::Step step = rows_.get(head, number);
  if (step.status() != wire::Step::DONE) return;
  if (jobs_.queues.deleting.contains(step.undo())) {
    return log().warn("{} of job {} is not undone: queue {} is being deleted",
                      describe_step(step.name()), id, step.undo());
  }
  wire::Submit request;
  request.set_queue(step.undo());
  request.set_batch(fmt::format("undo-{}-{:016x}", id,
                                hash_of(std::to_string(meta_.last_job()), meta_.name_seed())));
  request.set_submitter(id);
  request.set_last(true);
  request.mutable_parent()->set_job(id);
  wire::Submit::Part& part = *request.add_parts();
  part.add_payloads(step.result());
  *part.mutable_options() = step.undo_options();
  if (head.job() != 0) {
    part.mutable_options()->add_after_jobs(head.job());
    part.mutable_options()->set_when(wire::JobOptions::ENDED);
  }
  stored::Batch& batch = intake_.add_batch(request);
  batch.set_undoes(StepRows::row_of(head, number));
  head.set_job(batch.first_job());
  head.set_owed(head.owed() + 1);
  step.set_undo_job(batch.first_job());
  rows_.put(head, number, step);
}

bool StepEndings::catch_up(const Budget& budget) {
  step(budget);
  return agenda_.next().value_or(Kind::changed) >= Kind::changed;
}

std::string StepEndings::objection(Job job, std::string_view from_step) {
  if (const Head& head = rows_.head(job); head.owed() > 0) {
    return is_ending(head) ? "its children are still being stopped"
                           : fmt::format(
                                 "its undo jobs, or its children's, have not all succeeded; "
                                 "`drainq show {}` names them",
                                 job.id);
  }
  if (!from_step.empty() && rows_.find(job, from_step).step.name().empty()) {
    return "it has no " + describe_step(from_step);
  }
  if (job.single() || jobs_.batches.get(job.batch()).seen() == 0) return {};
  const stored::Batch& batch = jobs_.batches.get(job.batch());
  const Job parent = jobs_.chunks.find(batch.parent());
  if (!jobs_.batches.kept(parent) || parent.final() ||
      rows_.head(parent).retries() + 1 != batch.seen()) {
    return {};
  }
  return fmt::format("its parent, job {}, has gone on with its outcome, and has not ended",
                     parent.id);
}

void StepEndings::retry(Job job, std::string_view from_step, OutcomeReader& reader) {
  parts_.lifecycle.retry(job, reader);
  if (!job.state().stepped) return;
  Head& head = rows_.edit(job.id);
  head.set_retries(head.retries() + 1);
  if (!from_step.empty()) rows_.forget_from(job, rows_.find(job, from_step).number);
  if (!head.has_children()) return;
  enter(job.id, Head::REVIVING);
  agenda_.add_job(Kind::changed, job.id);
}

}  // namespace drainq::producer
