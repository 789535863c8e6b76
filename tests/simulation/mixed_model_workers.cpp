// The model does not know how long the producer has listened, only that it is no longer than the
// time that has passed. So a worker is either surely there, or may be.
#include <algorithm>

#include "tests/simulation/describe.h"
#include "tests/simulation/mixed_model.h"

namespace drainq::simulation {
namespace {

bool has_name(const google::protobuf::RepeatedPtrField<std::string>& names,
              const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

}  // namespace

void MixedModel::producer_restarted() {
  workers_.clear();
  has_heard_all_ = false;
  opened_at_ = world_.now();
  past_views_.merge(present_views_);
  present_views_.clear();
}

void MixedModel::note_verdicts() {
  rejected_.clear();
  for (const auto& [key, row] : store_->rows(Table::releases)) {
    const std::string label = key.name.substr(key.name.find('\0') + 1);
    if (parsed<stored::Release>(row.bytes).verdict() != wire::VERDICT_REJECTED || label.empty())
      continue;
    rejected_.insert(label);
    ever_rejected_.insert(label);
  }
}

bool MixedModel::surely_counts(const Worker& worker) const {
  return world_.now() < worker.heard + Time{plan_.sizes.declaration_lapse_ms} &&
         !ever_rejected_.contains(worker.said.release());
}

bool MixedModel::may_have_heard_all() const {
  constexpr Time first_turn = 20ms;
  return world_.now() + first_turn >= opened_at_ + Time{plan_.sizes.declaration_lapse_ms};
}

// The users give the higher ids to the newer workers.
void MixedModel::check_declared(const Asked& asked, const wire::Declared& answer) {
  const wire::Declare& said = asked.request.declare();
  Worker worker{said, asked.sender ? asked.sender->rights.queues : std::vector<std::string>{},
                world_.now()};
  const auto before = workers_.extract(said.worker());
  const bool same = before && !said.leaving() && before.mapped().queues == worker.queues &&
                    before.mapped().said.SerializeAsString() == said.SerializeAsString();
  if (!same &&
      ((before && surely_counts(before.mapped())) || (!said.leaving() && surely_counts(worker)))) {
    past_views_.merge(present_views_);
    present_views_.clear();
  }
  if (said.leaving() || (answers_match_store_ && rejected_.contains(said.release()))) {
    require(answer.to_set().empty() && !answer.prunes(), "a worker that does not count has a say");
  }
  if (said.leaving()) return;
  require(!past_views_.contains(answer.view()), "the view hides a change of the workers");
  present_views_.insert(answer.view());
  require(!answer.prunes() || may_have_heard_all(), "a worker prunes before all are heard");

  std::set<std::string> maybe_taken;
  for (const auto& [id, other] : workers_) {
    if (id < said.worker() || (!other.queues.empty() && other.queues != worker.queues)) continue;
    maybe_taken.insert(other.said.schedules().begin(), other.said.schedules().end());
    if (!surely_counts(other)) continue;
    require(!answer.prunes(), "a worker prunes beside a newer one");
    for (const std::string& name : answer.to_set()) {
      require(!has_name(other.said.schedules(), name), "an older worker is to set {}", name);
    }
  }
  has_heard_all_ = has_heard_all_ || answer.prunes();
  const bool may_wait = !has_heard_all_ && answer.to_set().empty();
  for (const std::string& name : said.schedules()) {
    require(has_name(answer.to_set(), name) || maybe_taken.contains(name) ||
                !surely_counts(worker) || may_wait,
            "nobody is to set {}", name);
  }
  workers_.emplace(said.worker(), std::move(worker));
}

void MixedModel::check_owners(const wire::Request& request,
                              const wire::ScheduleReport& report) const {
  const wire::SetSchedules& change = request.set_schedules();
  for (const wire::Schedule& schedule : report.schedules()) {
    const wire::ScheduleSpec& spec = schedule.spec();
    require(!request.schedules().has_owner() || spec.owner() == request.schedules().owner(),
            "a list has {}, which is another owner's", spec.name());
    if (!change.has_owner() || schedule.change() != wire::Schedule::REMOVED) continue;
    require(spec.owner() == change.owner(), "{} is pruned by another owner", spec.name());
    if (spec.owner().empty()) continue;
    require(may_have_heard_all(), "{} is pruned before all workers are heard", spec.name());
    for (const auto& [id, worker] : workers_) {
      require(!surely_counts(worker) || !has_name(worker.said.schedules(), spec.name()) ||
                  !producer::is_within(worker.queues, spec.queue()),
              "{} is pruned although worker {} declares it", spec.name(), id);
    }
  }
}

}  // namespace drainq::simulation
