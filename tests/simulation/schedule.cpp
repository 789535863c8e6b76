#include "tests/simulation/schedule.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "tests/simulation/cluster.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/users.h"

namespace drainq::simulation {
namespace {

class Schedule {
 public:
  explicit Schedule(World& world)
      : world_(world),
        cluster_(world),
        users_(world, cluster_.plan, cluster_.client, cluster_.model),
        faults_(cluster_) {}

  Summary run() {
    const Plan& plan = cluster_.plan;
    world_.trace("a {} schedule, with a consumer timeout of {}", plan.gentle ? "gentle" : "harsh",
                 plan.consumer_timeout.count());
    converge();
    // What is read back must have been on the disk.
    if (world_.chance(10)) cluster_.producer.crash(world_.now());
    const wire::StatusReport report = status();
    const std::vector<wire::Job> jobs = show_all();
    cluster_.model.audit(jobs, report);
    return {plan.gentle, jobs.size(), cluster_.model.runs(), world_.now()};
  }

 private:
  template <class Condition>
  void run_until(Condition met) {
    while (!met()) {
      world_.step();
      require(++steps_ < 200'000, "stuck: something spins");
      const Time idle = world_.now() - std::max(faults_.healed_at(), cluster_.model.last_busy());
      require(idle < cluster_.plan.consumer_timeout + 5s,
              "stuck: all is healed, but no handler runs and the work is not done");
      require(world_.now() < faults_.healed_at() + 200s, "stuck: the work never ends");
    }
  }

  void wait(Time delay) {
    bool over = false;
    world_.after(delay, [&over] { over = true; });
    run_until([&] { return over; });
  }

  std::vector<wire::Reply> ask(const std::vector<wire::Request>& requests) {
    std::vector<wire::Reply> replies;
    for (const wire::Request& request : requests) {
      cluster_.client.call(request, [&](const wire::Reply& reply) { replies.push_back(reply); });
    }
    run_until([&] { return replies.size() == requests.size(); });
    return replies;
  }

  wire::StatusReport status() {
    wire::Request request;
    request.mutable_status()->set_recent_batches(10);
    return ask({request}).front().status();
  }

  void converge() {
    // A late copy of a retry would set a job going again in the middle of the audit.
    wait(faults_.healed_at() + longest_straggle + (3 * cluster_.plan.latency));
    for (Time pause = 20ms;; pause = std::min(2 * pause, 400ms)) {
      run_until([this] {
        return cluster_.model.last_busy() < world_.now() &&
               std::ranges::none_of(cluster_.consumers, &Consumer::draining);
      });
      const bool users_done = users_.done();
      if (all_final(status()) && users_done) return;
      wait(pause);
    }
  }

  bool all_final(const wire::StatusReport& report) {
    for (const wire::Consumer& listed : report.consumers()) {
      for (const auto& each : cluster_.consumers) {
        require(each->name() != listed.name() || !each->said_goodbye() || !cluster_.plan.gentle,
                "{} is listed after its goodbye", listed.name());
      }
    }
    bool final = report.store() == "ok";
    for (const wire::Queue& queue : report.queues()) {
      final = final && queue.counts().waiting() == 0 && queue.counts().running() == 0;
      // A pause that was sent twice may have arrived after the resume.
      if (queue.paused()) users_.pause(queue.name(), false);
    }
    return final;
  }

  std::vector<wire::Job> show_all() {
    std::vector<wire::Request> requests(1);
    requests[0].mutable_select()->set_action(wire::Select::LIST);
    const wire::Selected listed = ask(requests).front().selected();
    require(listed.complete(), "the list of jobs does not fit in a page");

    requests.clear();
    for (const wire::Job& job : listed.jobs()) {
      requests.emplace_back().mutable_show()->set_id(job.id());
    }
    std::vector<wire::Job> jobs;
    for (const wire::Reply& reply : ask(requests)) {
      require(reply.has_job(), "a listed job cannot be shown: {}", reply.refusal().message());
      jobs.push_back(reply.job());
    }
    return jobs;
  }

  World& world_;
  Cluster cluster_;
  Users users_;
  Faults faults_;
  std::size_t steps_ = 0;
};

}  // namespace

Summary run_schedule(std::uint64_t seed, std::ostream* trace) {
  World world(seed, trace);
  return Schedule(world).run();
}

}  // namespace drainq::simulation
