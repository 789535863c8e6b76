#include "tests/simulation/step_model.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "producer/core/steps/step_rows.h"
#include "tests/simulation/describe.h"
#include "tests/simulation/plan.h"

namespace drainq::simulation {
namespace {

using producer::StepRows;

bool has_tasks(const StoreView& store) {
  const StoreView::Rows& index = store.rows(Table::step_index);
  return !index.empty() && index.begin()->first.name.front() == 'a';
}

bool took_signal(const wire::Step& step) {
  return step.kind() == wire::Step::SIGNAL && step.status() == wire::Step::DONE;
}

void check_counts(JobId id, const StoredSteps& rows) {
  const stored::Steps& head = rows.head;
  require(rows.steps.size() == head.last_step(), "job {} miscounts its steps", id);
  require(rows.unread.size() + head.taken_signals() == head.signals() &&
              std::ranges::count_if(rows.steps | std::views::values, took_signal) ==
                  head.taken_signals(),
          "job {} has lost a signal, or taken one twice", id);
  for (const std::string& value : rows.unread) {
    require(rows.copies_of_signal(value) == 1, "job {} has a signal twice", id);
  }
  for (const auto& [number, step] : rows.steps) {
    require(!rows.stands(number) || rows.find(step.name()) == &step, "job {} has stored {} twice",
            id, step.name());
    require(!took_signal(step) || (rows.copies_of_signal(step.result()) == 1 &&
                                   step.result().starts_with(step.signal()) &&
                                   std::ranges::count(step.signals(), step.signal()) > 0),
            "{} of job {} has a signal that is not for it", step.name(), id);
  }
}

// A wait for children begins again when a retry brings them back.
bool may_become(wire::Step before, const wire::Step& now) {
  if (before.status() <= wire::Step::WAITING ||
      (before.kind() == wire::Step::CHILDREN && before.status() == wire::Step::DONE)) {
    return before.name() == now.name() && before.kind() == now.kind();
  }
  if (before.status() == wire::Step::DONE && !before.undo().empty()) {
    before.set_undo_job(now.undo_job());
    if (now.status() == wire::Step::UNDONE) before.set_status(now.status());
  }
  return before.SerializeAsString() == now.SerializeAsString();
}

}  // namespace

bool StoredSteps::stands(std::uint32_t number) const {
  return !StepRows::is_forgotten(head, number) && steps.at(number).status() != wire::Step::UNDONE;
}

const wire::Step* StoredSteps::find(const std::string& name) const {
  for (const auto& [number, step] : steps) {
    if (step.name() == name && stands(number)) return &step;
  }
  return nullptr;
}

std::size_t StoredSteps::copies_of_signal(const std::string& value) const {
  return std::ranges::count(unread, value) +
         std::ranges::count(steps | std::views::values, value, &wire::Step::result);
}

std::map<JobId, StoredSteps> read_steps(const StoreView& store) {
  std::map<JobId, StoredSteps> jobs;
  std::map<std::int64_t, StoredSteps*> by_row;
  for (const auto& [key, row] : store.rows(Table::steps)) {
    if (key.number < 0) {
      StoredSteps& rows = jobs[-key.number];
      rows.head = parsed<stored::Steps>(row.bytes);
      by_row[StepRows::row_of(rows.head, 0)] = &rows;
      continue;
    }
    const std::uint32_t number = StepRows::number_in(key.number);
    const auto owner = by_row.find(key.number - number);
    require(owner != by_row.end(), "a row of steps outlives its head");
    if (number <= limits::steps) {
      owner->second->steps[number] = parsed<wire::Step>(row.bytes);
    } else {
      owner->second->unread.push_back(parsed<stored::Signal>(row.bytes).value());
    }
  }
  for (const auto& [id, rows] : jobs) {
    if (!rows.head.purged()) check_counts(id, rows);
  }
  for (const StoredJob& job : store.jobs()) {
    require(job.state().step_rows == jobs.contains(job.id), "job {} is wrong about its steps",
            job.id);
  }
  return jobs;
}

std::vector<wire::Request> missing_signals(const StoreView& store) {
  std::vector<wire::Request> requests;
  for (const auto& [id, rows] : read_steps(store)) {
    const StoredJob* job = store.job(id);
    if (job == nullptr || job->lease != 0 || job->place() != Place::delayed) continue;
    for (const auto& [number, step] : rows.steps) {
      const auto is_for_it = [&names = step.signals()](const std::string& value) {
        return std::ranges::count(names, value.substr(0, 1)) > 0;
      };
      if (step.kind() != wire::Step::SIGNAL || step.status() != wire::Step::WAITING ||
          !rows.stands(number) || std::ranges::any_of(rows.unread, is_for_it)) {
        continue;
      }
      wire::Signal& signal = *requests.emplace_back().mutable_signal();
      signal.set_id(id);
      signal.set_name(step.signals(0));
      signal.set_value(fmt::format("{}-{}-{}", signal.name(), number, rows.head.signals()));
      signal.set_once(signal.value());
    }
  }
  return requests;
}

void StepModel::request_was_read(const wire::Request& request) {
  retry_was_asked_ |= request.select().action() == wire::Select::RETRY;
  if (request.deletion().has_queue()) deleted_queues_.insert(request.deletion().queue());
}

void StepModel::turn_begins(std::span<const producer::Incoming> in) {
  stale_calls_.clear();
  for (const producer::Incoming& message : in) {
    if (message.channel != Channel::results) continue;
    const auto reports = parsed<wire::Reports>(message.bytes);
    std::uint64_t number = reports.first_number();
    for (const wire::Report& report : reports.reports()) {
      if (report.has_step() && jobs_.at(report.job()).lease != report.lease()) {
        stale_calls_.emplace(message.route, number);
      }
      ++number;
    }
  }
}

void StepModel::producer_turned(std::span<const producer::Outgoing> out) const {
  for (const producer::Outgoing& message : out) {
    if (message.channel != Channel::results || stale_calls_.empty()) continue;
    const auto told = parsed<wire::Acknowledgement>(message.bytes);
    for (const wire::StepAnswer& answer : told.answers()) {
      require(!stale_calls_.contains({message.route, answer.number()}) ||
                  answer.refusal().reason() == wire::Refusal::CONFLICT,
              "a stale run's step is not refused");
    }
  }
}

void StepModel::store_changed(const StoreView& store) {
  store_ = &store;
  std::map<JobId, StoredSteps> before = read_steps(store);
  for (const auto& [id, rows] : before) check_change(id, rows);
  before.swap(rows_);
  for (auto& [id, known] : jobs_) {
    const StoredJob* job = store.job(id);
    known.lease = job != nullptr ? job->lease : 0;
    known.has_failed |= job != nullptr ? job->final() && job->place() != Place::succeeded : true;
  }
  for (const StoredJob& job : store.jobs()) jobs_[job.id].lease = job.lease;
  for (const auto& [key, row] : store.rows(Table::batches)) {
    const auto& batch = row.as<stored::Batch>();
    if (batch.undoes() != 0 && undo_batches_.insert(key.number).second) check_undo_job(batch);
  }
  for (const auto& [id, rows] : before) {
    const auto now = rows_.find(id);
    const bool goes = now == rows_.end() || (now->second.head.purged() &&
                                             now->second.head.phase() == stored::Steps::NONE);
    const bool went = rows.head.purged() && rows.head.phase() == stored::Steps::NONE;
    if (goes && !went && !jobs_[id].may_have_succeeded) check_all_undone(id, rows);
  }
  if (has_tasks(store)) return;
  for (const auto& [id, rows] : rows_) {
    const StoredJob* job = store.job(id);
    if (job != nullptr && job->final() && job->place() != Place::succeeded &&
        rows.head.phase() == stored::Steps::NONE) {
      check_all_undone(id, rows);
    }
  }
}

void StepModel::check_change(JobId id, const StoredSteps& now) {
  Known& known = jobs_[id];
  if (std::exchange(known.retries, now.head.retries()) != now.head.retries()) {
    known.undone.clear();
    known.has_failed = true;
  }
  const StoredSteps& before = rows_[id];
  for (const auto& [number, step] : now.steps) {
    if (const auto was = before.steps.find(number); was != before.steps.end()) {
      require(may_become(was->second, step), "{} of job {} changes after it has ended", step.name(),
              id);
      continue;
    }
    ++steps_;
    require(known.lease != 0, "job {} stores {} although it does not run", id, step.name());
    require(
        step.kind() != wire::Step::WORK ||
            step.result() == fmt::format("{} {} {}", Plan::undo_input, known.lease, step.name()),
        "a stale run stores {} of job {}", step.name(), id);
  }
}

void StepModel::check_undo_job(const stored::Batch& batch) {
  const JobId id = batch.parent();
  const std::uint32_t number = StepRows::number_in(batch.undoes());
  require(jobs_[id].undone.insert(number).second, "a step of job {} is undone twice", id);
  const StoredJob* job = store_->job(id);
  require(job == nullptr || (job->final() && job->place() != Place::succeeded),
          "job {} is undone although it has not failed", id);
  const StoredJob* undo = store_->job(batch.first_job());
  if (job == nullptr || undo == nullptr) return;
  const StoredSteps& rows = rows_.at(id);
  const wire::Step& step = rows.steps.at(number);
  require(rows.stands(number) && step.status() == wire::Step::DONE &&
              step.undo() == undo->queue() && step.result() == undo->payload,
          "job {} is not the undo of {} of job {}", undo->id, step.name(), id);
}

void StepModel::check_all_undone(JobId id, const StoredSteps& rows) const {
  for (const auto& [number, step] : rows.steps) {
    require(step.undo().empty() || !rows.stands(number) || step.status() != wire::Step::DONE ||
                jobs_.at(id).undone.contains(number) || deleted_queues_.contains(step.undo()),
            "{} of job {} is not undone", step.name(), id);
  }
}

void StepModel::step_was_told(JobId id, std::uint64_t lease, const wire::Step& asked,
                              const wire::StepAnswer& answer) const {
  if (jobs_.at(id).lease != lease || asked.kind() == wire::Step::SUBMIT) return;
  const auto check = [&](const std::string& name, const wire::Step& told) {
    const auto rows = rows_.find(id);
    const wire::Step* stored = rows != rows_.end() ? rows->second.find(name) : nullptr;
    if (told.status() == wire::Step::RUNNING) {
      return require(stored == nullptr, "{} of job {} is stored, and runs again", name, id);
    }
    require(
        stored != nullptr && stored->status() == told.status() && stored->result() == told.result(),
        "job {} is told of {} what is not stored", id, name);
  };
  check(asked.name(), answer.step());
  for (const wire::Step& later : answer.ahead()) check(later.name(), later);
}

void StepModel::signal_was_confirmed(JobId id, const std::string& value) const {
  require(store_->job(id) == nullptr ||
              (rows_.contains(id) && rows_.at(id).copies_of_signal(value) == 1),
          "a signal to job {} is confirmed, but is not stored", id);
}

// A flow's run may be suspended while it is being stopped, which no handler can tell.
void StepModel::run_started(JobId id, bool has_flow) {
  const StoredJob* job = store_->job(id);
  const bool may_run = std::exchange(jobs_[id].may_run, false);
  require(
      may_run || has_flow || retry_was_asked_ || job == nullptr || !job->options().at_most_once(),
      "job {} is to run at most once, but runs again after it was cut short", id);
}

void StepModel::run_ended(JobId id, wire::Run::End end) {
  jobs_[id].may_run = end != wire::Run::LOST && end != wire::Run::INTERRUPTED;
  jobs_[id].may_have_succeeded |= end == wire::Run::SUCCEEDED;
}

bool StepModel::may_go_with_parent(const StoredJob& job) const {
  return !job.single() && job.batch_record->parent() != 0 && job.batch_record->undoes() == 0 &&
         jobs_.at(job.batch_record->parent()).has_failed;
}

}  // namespace drainq::simulation
