#include "tests/simulation/schedule.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "tests/simulation/driver.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/operator.h"
#include "tests/simulation/scheduled.h"
#include "tests/simulation/users.h"

namespace drainq::simulation {
namespace {

class Schedule {
 public:
  Schedule(World& world, const Plan& plan)
      : world_(world),
        model_(world, plan),
        cluster_(world, plan, model_),
        users_(world, plan, cluster_.client, model_),
        operator_(cluster_),
        faults_(cluster_),
        scheduled_(cluster_, model_, faults_.healed_at()) {
    driver_.watchdog = [this] { check_progress(); };
  }

  Summary run() {
    const Plan& plan = cluster_.plan;
    world_.trace("a {} schedule, with a consumer timeout of {}", plan.gentle ? "gentle" : "harsh",
                 plan.consumer_timeout.count());
    converge();
    driver_.watchdog = {};
    driver_.ask(scheduled_.removals());
    // What is read back must have been on the disk.
    if (world_.chance(10)) cluster_.producer.crash(world_.now());
    wire::StatusReport report = status_with_every_batch();
    std::vector<wire::Job> jobs = show_all();
    scheduled_.audit(jobs, report);
    audit_edits(report, jobs);
    model_.audit(jobs, report);
    operator_.audit(jobs, report);
    const Time took = world_.now();
    if (world_.chance(25)) purge();
    return {.gentle = plan.gentle, .jobs = jobs.size(), .runs = model_.runs(), .duration = took};
  }

 private:
  void check_progress() const {
    const Time idle = world_.now() - std::max(faults_.healed_at(), model_.last_busy());
    require(idle < cluster_.plan.consumer_timeout + 5s,
            "stuck: all is healed, but no handler runs and the work is not done");
    require(world_.now() < faults_.healed_at() + 200s, "stuck: the work never ends");
  }

  wire::StatusReport status() {
    wire::Request request;
    request.mutable_status()->set_recent_batches(20);
    request.mutable_status()->set_tenants(true);
    return driver_.ask({request}).front().status();
  }

  // Takes them out of the rest of the audit.
  void audit_edits(wire::StatusReport& report, std::vector<wire::Job>& jobs) {
    const auto drop = [](auto& items, auto queue_of) {
      items.erase(std::ranges::remove(items, edits_queue, queue_of).begin(), items.end());
    };
    const int edits = cluster_.plan.edits;
    require(std::ranges::count(jobs, edits_queue, &wire::Job::queue) == (edits > 0 ? 1 : 0),
            "the edits are not one job");
    if (edits == 0) return;
    const std::string payload = std::ranges::find(jobs, edits_queue, &wire::Job::queue)->payload();
    require(payload == std::to_string(edits), "the debounced job has edit {} of {}", payload,
            edits);
    drop(jobs, &wire::Job::queue);
    drop(*report.mutable_queues(), &wire::Queue::name);
    drop(*report.mutable_batches(), &wire::Batch::queue);

    wire::Request cancel;
    cancel.mutable_select()->set_action(wire::Select::CANCEL);
    cancel.mutable_select()->set_batch("edit1");
    model_.close();
    driver_.ask({cancel});
  }

  // A status lists only as many batches as its step has room for.
  wire::StatusReport status_with_every_batch() {
    wire::StatusReport report = status();
    std::vector<wire::Request> requests;
    for (const BatchPlan& batch : cluster_.plan.batches) {
      if (std::ranges::count(report.batches(), batch.name, &wire::Batch::name) > 0) continue;
      requests.emplace_back().mutable_status()->set_batch(batch.name);
    }
    for (const wire::Reply& reply : driver_.ask(requests)) {
      report.mutable_batches()->MergeFrom(reply.status().batches());
    }
    return report;
  }

  void converge() {
    // A late copy of a retry would set a job going again in the middle of the audit.
    driver_.wait(faults_.healed_at() + longest_straggle + (3 * cluster_.plan.latency));
    for (Time pause = 20ms;; pause = std::min(2 * pause, 400ms)) {
      driver_.run_until([this] {
        return model_.last_busy() < world_.now() &&
               std::ranges::none_of(cluster_.consumers, &Consumer::draining);
      });
      const bool users_done = users_.done() && operator_.done() && scheduled_.done();
      if (all_final(status()) && users_done) return;
      driver_.wait(pause);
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
      if (queue.name() == edits_queue) continue;
      for (const wire::Tenant& tenant : queue.tenants()) {
        if (tenant.paused()) users_.pause(queue.name(), false, tenant.name());
      }
      final = final && queue.counts().waiting() == 0 && queue.counts().running() == 0;
      // A pause that was sent twice may have arrived after the resume.
      if (queue.paused()) users_.pause(queue.name(), false);
    }
    return final;
  }

  // With a short keep, the jobs go in the order in which they ended, and leave nothing behind.
  void purge() {
    model_.close();
    cluster_.producer.restart_to_keep(world_.between(0ms, 1500ms));
    for (int crashes = world_.between(0, 2); crashes > 0; --crashes) {
      cluster_.producer.set_trap(
          world_.chance(50) ? Producer::Trap::crash_during : Producer::Trap::crash_after,
          world_.now() + 300ms);
      driver_.wait(300ms);
    }
    driver_.empty_store();
    require(status().batches().empty() && show_all().empty(), "what was purged is still listed");
  }

  std::vector<wire::Job> show_all() {
    std::vector<wire::Request> requests;
    wire::Request list;
    list.mutable_select()->set_action(wire::Select::LIST);
    for (bool complete = false; !complete;) {
      const wire::Selected listed = driver_.ask({list}).front().selected();
      for (const wire::Job& job : listed.jobs()) {
        requests.emplace_back().mutable_show()->set_id(job.id());
      }
      list.mutable_select()->set_cursor(listed.cursor());
      complete = listed.complete();
    }
    std::vector<wire::Job> jobs;
    for (const wire::Reply& reply : driver_.ask(requests)) {
      require(reply.has_job(), "a listed job cannot be shown: {}", reply.refusal().message());
      jobs.push_back(reply.job());
    }
    return jobs;
  }

  World& world_;
  Model model_;
  Cluster cluster_;
  Users users_;
  Operator operator_;
  Faults faults_;
  Scheduled scheduled_;
  Driver driver_{cluster_};
};

}  // namespace

Summary run_planned_schedule(World& world, const Plan& plan) { return Schedule(world, plan).run(); }

}  // namespace drainq::simulation
