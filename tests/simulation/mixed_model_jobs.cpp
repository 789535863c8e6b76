#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <sstream>

#include "producer/core/ledger/keys.h"
#include "tests/simulation/mixed_model.h"

namespace drainq::simulation {
namespace {

bool is_final(Place place) { return producer::JobState{.place = place}.final(); }

bool waits_for(const StoredJob& dependent, JobId id, std::int64_t batch) {
  return std::ranges::count(dependent.options().after_jobs(), id) > 0 ||
         std::ranges::count(dependent.part().record->after_batches(), batch) > 0;
}

}  // namespace

MixedModel::MixedModel(World& world, const Plan& plan)
    : world_(world), plan_(plan), inputs_(plan.inputs.size()) {}

void MixedModel::store_changed(const StoreView& store) {
  store_ = &store;
  ++view_;
  note_verdicts();
  steps_.store_changed(store);
  std::vector<JobId> before;
  before.swap(present_);
  for (const StoredJob& stored : store.jobs()) {
    if (stored.expired_batch()) continue;
    present_.push_back(stored.id);
    const auto [entry, added] = jobs_.try_emplace(stored.id);
    Job& job = entry->second;
    if (added) {
      job = {.queue = stored.queue(),
             .batch = stored.batch_name(),
             .schedule = stored.options().schedule(),
             .index = stored.index(),
             .shown_id = stored.shown_id(),
             .when = stored.options().when(),
             .first_view = view_,
             .stand_in = stored.stand_in()};
    }
    require(added || job.last_view + 1 == view_, "job {} is back from its purge", stored.id);
    job.last_view = view_;
    job.batch_number = stored.batch();
    if (!job.stand_in && job.payload != stored.payload) take_payload(stored, job);
    job.limited = !stored.single() && stored.batch_record->max_failures() > 0;
    note_orders(stored.id, job, &stored);
    check_change(stored, job);
  }
  // A job that is made and purged in one turn is in that turn's answers, and in no view.
  const JobId last_before = std::exchange(last_job_, store.last_job());
  const auto made = present_.end() - std::ranges::upper_bound(present_, last_before);
  if (last_before + made != last_job_) answers_match_store_ = false;
  for (const JobId id : present_) {
    Job& job = jobs_.at(id);
    const StoredJob& stored = *store.job(id);
    if (std::exchange(job.lease, stored.lease) == 0 && job.lease != 0) check_dispatched(stored);
  }
  for (const JobId id : before) {
    Job& job = jobs_.at(id);
    if (job.last_view == view_) continue;
    answers_match_store_ = false;  // They were made before the purge.
    world_.trace("      job {} is purged", id);
    note_orders(id, job, nullptr);
    check_purged(id, job);
  }
  check_deletions();
  in_doubt_.clear();
}

void MixedModel::take_payload(const StoredJob& stored, Job& job) {
  const std::string payload{stored.payload};
  world_.trace("      job {} of {} has input {}", stored.id, job.batch, payload);
  const std::string& key = plan_.input(payload).options.debounce();
  job.merged = !job.payload.empty() || stored.state().replaced;
  require(!job.merged || (!key.empty() && key == stored.options().debounce()),
          "job {} takes a payload with another debounce key", stored.id);
  job.payload = payload;
  job.limited_by_others = job.limited && inputs_.at(std::stoul(payload)).batch != job.batch;
  job.may_be_cancelled = job.may_be_deleted = false;
  if (job.schedule.empty()) inputs_.at(std::stoul(payload)).stored = true;
  if (!stored.idempotency_key().empty()) keys_stored_.emplace(job.queue, stored.idempotency_key());
}

void MixedModel::note_orders(JobId id, Job& job, const StoredJob* stored) const {
  for (const auto& [number, asked] : asked_) note_orders(asked, id, job, stored);
  for (const Asked& asked : in_doubt_) note_orders(asked, id, job, stored);
}

// A cancel or a deletion is for the payloads that are there when it begins.
void MixedModel::note_orders(const Asked& asked, JobId id, Job& job,
                             const StoredJob* stored) const {
  const wire::Select& select = asked.request.select();
  const wire::Delete& deletion = asked.request.deletion();
  const bool cancels =
      select.action() == wire::Select::CANCEL && !select.dry_run() && select.last_job() == 0;
  const bool deletes = asked.request.has_deletion() && deletion.action() == wire::Delete::BEGIN;
  if ((!cancels && !deletes) || !asked.may_change() || !asked.covers(job.queue)) return;
  // Requests that need not wait are applied in the order in which they arrive.
  if (asked.turn == turn_ && !job.stand_in && job.schedule.empty() &&
      inputs_.at(std::stoul(job.payload)).arrival > asked.arrival) {
    return;
  }
  if (deletes) {
    job.may_be_deleted |= deletion.batch() == job.batch || deletion.queue() == job.queue;
    return;
  }
  const wire::Match& match = select.match();
  job.may_be_cancelled |= (!select.has_job() || select.job() == id) &&
                          (!select.has_batch() || select.batch() == job.batch) &&
                          (!select.has_queue() || select.queue() == job.queue) &&
                          (stored == nullptr ||
                           ((!match.has_tenant() || match.tenant() == stored->options().tenant()) &&
                            (!match.has_group() || match.group() == stored->options().group())));
}

bool MixedModel::has_successor(const StoredJob& stored) const {
  const std::string& key = stored.options().debounce();
  return !key.empty() && std::ranges::any_of(store_->jobs(), [&](const StoredJob& other) {
    return other.id > stored.id && other.shown() && other.options().debounce() == key &&
           other.queue() == stored.queue();
  });
}

void MixedModel::check_change(const StoredJob& stored, Job& job) {
  const Place before = std::exchange(job.place, stored.place());
  if (before != job.place || job.lease != stored.lease) {
    world_.trace("      job {}{} is {} (place {})", stored.id, job.stand_in ? ", a stand-in," : "",
                 wire::State_Name(stored.wire_state()), static_cast<int>(job.place));
  }
  if (!stored.final()) {
    if (!is_final(before) || stored.options().debounce().empty()) return;
    for (const StoredJob& other : store_->jobs()) {
      require(other.id <= stored.id || !other.shown() || other.queue() != job.queue ||
                  other.options().debounce() != stored.options().debounce() ||
                  !jobs_.contains(other.id) || jobs_.at(other.id).first_view == view_,
              "job {} is revived although job {} has a newer payload", stored.id, other.id);
    }
    return;
  }
  const std::string_view output = store_->output(stored);
  if (before == job.place && output == job.endings.back().output) {
    job.endings.back().to = view_;
    return;
  }
  job.endings.push_back(
      {view_, view_, stored.wire_state(), std::string{output}, stored.state().time});
  if (job.place == Place::cancelled && before != job.place && !job.stand_in) {
    check_cancelled(stored, job);
  }
  if (job.place != Place::succeeded) return;
  const Job& runner = jobs_.at(job.shown_id);
  const auto signed_it = [&](std::uint64_t lease) {
    return output == signature(job.shown_id, lease);
  };
  require(
      runner.ran_with == runner.payload && std::ranges::any_of(runner.succeeded_under, signed_it),
      "job {} has succeeded, but no run with its payload has", stored.id);
}

void MixedModel::check_replaced(const StoredJob& stored, const Job& job) const {
  // Its successor may have been deleted in the turn that made it.
  const auto deletes = [&](const Asked& asked) { return asked.may_delete_from(job.queue); };
  require(has_successor(stored) || std::ranges::any_of(asked_ | std::views::values, deletes) ||
              std::ranges::any_of(in_doubt_, deletes),
          "job {} gives way to no other", stored.id);
  for (const StoredJob& other : store_->jobs()) {
    const auto known = jobs_.find(other.id);
    require(known == jobs_.end() || known->second.first_view == view_ ||
                !known->second.endings.empty() || !waits_for(other, stored.id, stored.batch()),
            "job {} gives way although job {} waits for it", stored.id, other.id);
  }
}

void MixedModel::check_cancelled(const StoredJob& stored, const Job& job) const {
  if (job.may_be_cancelled || job.may_be_deleted || (job.limited && !job.limited_by_others) ||
      ((stored.state().unmet || stored.state().stepped) && stored.dependent()) ||
      steps_.may_go_with_parent(stored)) {
    return;
  }
  const std::string error =
      store_->outcome(stored) != nullptr ? store_->outcome(stored)->error() : "";
  if (error.ends_with("its debounce key")) return check_replaced(stored, job);
  // The expiry that counts is the payload's own.
  const wire::JobOptions& options = plan_.input(job.payload).options;
  const Time since = job.schedule.empty() ? inputs_.at(std::stoul(job.payload)).first_read
                                          : Time{stored.submitted_at() - World::unix_start};
  const bool expired =
      options.has_expires_ms()
          ? wall_clock_stepped_ || world_.now() >= since + Time{options.expires_ms()}
          : options.has_expires_at() &&
                (wall_clock_stepped_ || world_.unix_ms() >= options.expires_at());
  require(expired, "job {} is cancelled ('{}'), which nobody asked for its {}payload", stored.id,
          error, job.merged ? "debounced " : "");
}

void MixedModel::check_dispatched(const StoredJob& stored) const {
  if (!stored.dependent()) return;
  for (const JobId id : present_) {
    const Job& other = jobs_.at(id);
    // A stand-in may end and come back with its job within one turn.
    const auto shown = jobs_.find(other.shown_id);
    const bool ended =
        !other.endings.empty() || (shown != jobs_.end() && !shown->second.endings.empty());
    require(id > stored.id || !waits_for(stored, id, other.batch_number) || ended,
            "job {} is dispatched before job {} has ended", stored.id, id);
  }
}

bool MixedModel::is_past_keep(std::int64_t ended_at) const {
  return wall_clock_stepped_ || ended_at + plan_.keep.count() <= world_.unix_ms();
}

// Whether a job that its batch had when it ended has not ended once, or did so within the keep.
bool MixedModel::is_at_work(const StoredJob& stand_in) const {
  const std::uint64_t ended_in = jobs_.at(stand_in.id).endings.front().from;
  return std::ranges::any_of(present_, [&](JobId id) {
    const Job& mate = jobs_.at(id);
    return mate.batch_number == stand_in.batch() && mate.first_view <= ended_in &&
           (mate.endings.empty() || !is_past_keep(mate.endings.front().time));
  });
}

void MixedModel::check_purged(JobId id, const Job& job) const {
  if (const auto* row = store_->find(Table::schedules, producer::named(job.schedule));
      row != nullptr && is_final(job.place)) {
    const auto& schedule = row->as<stored::Schedule>();
    const bool succeeded = job.place == Place::succeeded;
    const std::int64_t ended_at = wall_clock_stepped_ ? 1 : job.endings.back().time;
    const bool noted =
        schedule.outcome().job() >= id && (!succeeded || schedule.succeeded_at() >= ended_at);
    require(noted || id <= schedule.created_after() || (job.may_be_deleted && !succeeded),
            "schedule {} has lost the {} of job {}", job.schedule, succeeded ? "success" : "end",
            id);
  }
  if (job.may_be_deleted) return;
  require(is_final(job.place), "job {} is purged although it has not ended", id);
  require(is_past_keep(job.endings.back().time), "job {} is purged before its time", id);
  // An open batch keeps its counts, which are all that a dependent without results needs.
  const stored::Batch* batch = job.batch_number > 0 ? store_->batch(job.batch_number) : nullptr;
  const bool open = batch != nullptr && !batch->sealed() && !batch->expired();
  for (const StoredJob& other : store_->jobs()) {
    const bool needs_batch = !open || other.options().with_results();
    if (other.expired_batch() || !waits_for(other, id, needs_batch ? job.batch_number : 0))
      continue;
    // One that was retried just now comes as late as if the purge had been a turn earlier.
    if (!other.final() && !jobs_.at(other.id).endings.empty() && store_->graph_is_busy()) continue;
    require(other.final(), "job {} is purged although job {} waits for it", id, other.id);
    require(!other.stand_in() || !is_at_work(other),
            "job {} is purged although job {} stands for it", id, other.id);
  }
}

void MixedModel::note_deletion(const wire::Delete& deletion) {
  if (deletion.action() != wire::Delete::BEGIN) return;
  for (const JobId id : present_) {
    Job& job = jobs_.at(id);
    job.must_go |= deletion.queue() == job.queue ||
                   (deletion.batch() == job.batch && job.first_view <= view_before_turn_);
  }
  for (const auto& [key, row] : store_->rows(Table::batches)) {
    if (row.as<stored::Batch>().queue() == deletion.queue()) batches_to_go_.insert(-key.number);
  }
}

void MixedModel::check_deletions() const {
  for (const std::int64_t number : batches_to_go_) {
    const stored::Batch* batch = store_->batch(number);
    require(batch == nullptr || store_->deleting({}, batch->queue()), "batch {} survives its queue",
            number);
  }
  for (const JobId id : present_) {
    const Job& job = jobs_.at(id);
    require(!job.must_go || store_->deleting(job.batch, job.queue), "job {} survives a deletion",
            id);
  }
}

void MixedModel::run_got_results(JobId id, const std::string& lines) {
  std::vector<std::vector<Ending>> candidates;
  std::istringstream stream{lines};
  for (std::string line; std::getline(stream, line);) {
    const auto result = nlohmann::json::parse(line, nullptr, false);
    require(result.is_object(), "job {} is given a broken line", id);
    const bool succeeded = result.at("state") == "succeeded";
    require(succeeded || jobs_.at(id).when != wire::JobOptions::SUCCEEDED,
            "job {} is given the result of a job that did not succeed", id);
    const auto fits = [&](const Ending& ending) {
      return succeeded ? result.at("output") == ending.output
                       : ending.state != wire::STATE_SUCCEEDED;
    };
    std::vector<Ending>& endings = candidates.emplace_back();
    // A job that is made and purged in one turn is in no view.
    const JobId shown = result.at("id");
    if (!succeeded && shown <= last_job_ && !jobs_.contains(shown)) endings.push_back({0, view_});
    for (const auto& [its_id, job] : jobs_) {
      if (result.at("id") == job.shown_id && result.at("batch") == job.batch &&
          result.at("index") == job.index) {
        std::ranges::copy_if(job.endings, std::back_inserter(endings), fits);
        // It may have ended in the turn that purged it.
        if (job.last_view < view_ && !is_final(job.place)) endings.push_back({0, view_});
      }
    }
  }
  const auto all_held_in = [&](std::uint64_t view) {
    return std::ranges::all_of(candidates, [&](const std::vector<Ending>& endings) {
      return std::ranges::any_of(
          endings, [&](const Ending& ending) { return ending.from <= view && view <= ending.to; });
    });
  };
  std::uint64_t view = view_;
  while (view > 0 && !all_held_in(view)) --view;
  require(view > 0, "job {} is given results that are not of one moment", id);
}

void MixedModel::run_started(JobId id, std::uint64_t /*lease*/, const std::string& payload) {
  require(jobs_.contains(id) && !jobs_.at(id).stand_in, "job {} runs, but was never stored", id);
  Job& job = jobs_.at(id);
  require(job.ran_with.value_or(payload) == payload, "job {} runs with two payloads", id);
  job.ran_with = payload;
  ++runs_;
  steps_.run_started(id, !plan_.input(payload).flow.empty());
}

void MixedModel::run_ended(JobId id, std::uint64_t lease, wire::Run::End end) {
  Job& job = jobs_.at(id);
  if (end == wire::Run::SUCCEEDED) job.succeeded_under.insert(lease);
  job.snoozed |= end == wire::Run::SNOOZED;
  steps_.run_ended(id, end);
}

void MixedModel::report_taken_as_stored(JobId id, std::uint64_t lease) {
  const StoredJob* stored = store_->job(id);
  require(stored == nullptr || stored->lease != lease,
          "a consumer exits, but its report of job {} is not stored", id);
}

}  // namespace drainq::simulation
