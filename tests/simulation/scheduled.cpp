#include "tests/simulation/scheduled.h"

#include <algorithm>
#include <map>
#include <utility>

namespace drainq::simulation {
namespace {

using Spec = wire::ScheduleSpec;

const std::string timed_queue = "timed";

wire::Request about_schedule(const Spec& spec, wire::Schedules::Action action) {
  wire::Request request;
  request.mutable_schedules()->set_action(action);
  request.mutable_schedules()->set_name(spec.name());
  return request;
}

}  // namespace

Scheduled::Scheduled(Cluster& cluster, const Model& model, Time healed_at)
    : cluster_(cluster), model_(model), healed_at_(healed_at) {
  World& world = cluster.world;
  if (!world.chance(15)) return;
  for (int left = world.between(1, 2); left > 0; --left) {
    Spec spec;
    spec.set_name(fmt::format("s{}", left));
    spec.set_queue(timed_queue);
    spec.set_payload(spec.name());
    spec.set_every_ms(world.between(100U, 500U));
    spec.set_missed(static_cast<Spec::Missed>(world.between(0, 2)));
    spec.set_overlap(static_cast<Spec::Overlap>(std::min(world.between(0, 3), 2)));
    kept_.push_back({spec});
  }
  for (Kept& kept : kept_) set(kept);
}

void Scheduled::call(Time delay, const wire::Request& request, Client::OnReply on_reply) {
  ++errands_;
  cluster_.world.after(delay, [this, request, on_reply = std::move(on_reply)] {
    cluster_.client.call(request, [this, on_reply](const wire::Reply& reply) {
      require(!reply.has_refusal(), "a schedule is refused: {}", reply.refusal().message());
      on_reply(reply);
      --errands_;
    });
  });
}

void Scheduled::set(Kept& kept) {
  wire::Request request;
  *request.mutable_set_schedules()->add_set() = kept.spec;
  call(cluster_.world.between(0ms, 200ms), request, [this, &kept](const wire::Reply& reply) {
    const wire::Schedule& told = reply.schedules().schedules().at(0);
    require(kept.first_at == 0 || told.change() == wire::Schedule::UNCHANGED,
            "setting {} again changes it", kept.spec.name());
    if (kept.first_at == 0) kept.first_at = told.next_at();
    tend(kept);
  });
}

// Looks at it now and then, until the faults are over and it has caught up.
void Scheduled::tend(Kept& kept) {
  World& world = cluster_.world;
  wire::Request request = about_schedule(kept.spec, wire::Schedules::SHOW);
  const bool runs = world.chance(8);
  if (runs) {
    request.mutable_schedules()->set_action(wire::Schedules::RUN);
    request.mutable_schedules()->set_once(world.draw() | 1U);
  }
  const bool healed = world.now() > healed_at_;
  call(world.between(0ms, 500ms), request,
       [this, &world, &kept, runs, healed, asked_at = world.unix_ms()](const wire::Reply& reply) {
         const wire::Schedule& told = reply.schedules().schedules().at(0);
         kept.next_at = told.held_at() != 0 ? told.held_at() : told.next_at();
         if (runs) kept.runs.push_back(told.last_job());
         wire::Select select;
         if (healed && told.next_at() > asked_at) {
           select.set_queue(timed_queue);
           return call(0ms, about_schedule(kept.spec, wire::Schedules::PAUSE),
                       [this, select](const wire::Reply&) { cancel(select, [] {}); });
         }
         if (world.chance(20)) return set(kept);
         if (told.last_job() == 0 || world.chance(30)) return tend(kept);
         select.set_job(told.last_job());
         cancel(select, [this, &kept] { tend(kept); });
       });
}

void Scheduled::cancel(wire::Select select, const std::function<void()>& then) {
  select.set_action(wire::Select::CANCEL);
  if (select.once() == 0) select.set_once(cluster_.world.draw() | 1U);
  wire::Request request;
  *request.mutable_select() = select;
  call(0ms, request, [this, select, then](const wire::Reply& reply) mutable {
    if (reply.selected().complete()) return then();
    select.set_cursor(reply.selected().cursor());
    select.set_last_job(reply.selected().last_job());
    cancel(select, then);
  });
}

std::vector<wire::Request> Scheduled::removals() const {
  std::vector<wire::Request> requests;
  for (const Kept& kept : kept_) {
    requests.emplace_back().mutable_set_schedules()->add_remove(kept.spec.name());
  }
  return requests;
}

void Scheduled::audit(std::vector<wire::Job>& jobs, wire::StatusReport& status) const {
  for (const Kept& kept : kept_) {
    std::vector<wire::Job> own;
    std::ranges::copy_if(jobs, std::back_inserter(own), [&](const wire::Job& job) {
      return job.options().schedule() == kept.spec.name();
    });
    std::ranges::sort(own, {}, &wire::Job::id);
    audit(kept, std::move(own));
  }
  require(status.schedules() == 0, "{} schedules outlive their removal", status.schedules());
  const auto drop = [](auto& items, auto queue_of) {
    items.erase(std::ranges::remove(items, timed_queue, queue_of).begin(), items.end());
  };
  drop(jobs, &wire::Job::queue);
  drop(*status.mutable_queues(), &wire::Queue::name);
  drop(*status.mutable_batches(), &wire::Batch::queue);
}

// Whether a producer that started by then found so many later times missed that this one was over.
bool Scheduled::was_missed(const Kept& kept, std::int64_t time, std::int64_t by) const {
  const Spec& spec = kept.spec;
  const std::int64_t newer = spec.missed() == Spec::MISSED_ALL ? cluster_.plan.sizes.missed_jobs
                             : spec.missed() == Spec::MISSED_LATEST ? 1
                                                                    : 0;
  return std::ranges::any_of(model_.first_turns(), [&](std::int64_t started) {
    return time + (newer * static_cast<std::int64_t>(spec.every_ms())) < started && started <= by;
  });
}

void Scheduled::audit(const Kept& kept, std::vector<wire::Job> jobs) const {
  const Spec& spec = kept.spec;
  const auto every = static_cast<std::int64_t>(spec.every_ms());
  const bool steady = !model_.wall_clock_has_stepped();
  const bool alone = spec.overlap() != Spec::OVERLAP_ALLOW;

  std::map<std::int64_t, const wire::Job*> by_time;
  const wire::Job* last = nullptr;
  for (const wire::Job& job : jobs) {
    const wire::Job* before = std::exchange(last, &job);
    require(job.payload() == spec.payload(), "job {} lacks its schedule's payload", job.id());
    if (std::ranges::count(kept.runs, job.id()) > 0) continue;
    const std::int64_t time = job.options().scheduled_at();
    require((time - kept.first_at) % every == 0, "job {} is for no time of {}", job.id(),
            spec.name());
    require(by_time.emplace(time, &job).second, "{} has two jobs for {}", spec.name(), time);
    if (!steady) continue;
    require(job.submitted_at() >= time, "job {} is made before its time", job.id());
    require(!alone || before == nullptr || !job.options().group().empty() ||
                before->outcome().finished_at() <= job.submitted_at(),
            "job {} is made before the one before it has ended", job.id());
  }
  if (!steady) return;

  for (std::int64_t time = kept.first_at; time < kept.next_at; time += every) {
    const auto next = by_time.lower_bound(time);
    if (next != by_time.end() && next->first == time) continue;
    const bool is_last = next == by_time.end();
    const bool overlapped =
        alone && std::ranges::any_of(jobs, [&](const wire::Job& job) {
          return (is_last || job.id() < next->second->id()) && job.outcome().finished_at() >= time;
        });
    require(
        overlapped || was_missed(kept, time, is_last ? INT64_MAX : next->second->submitted_at()),
        "{} has no job for {}, and no reason", spec.name(), time);
  }
}

}  // namespace drainq::simulation
