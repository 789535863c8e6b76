#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/ids.h"
#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"
#include "tests/simulation/observer.h"
#include "tests/simulation/plan.h"
#include "tests/simulation/world.h"

namespace drainq::simulation {

// Knows the plan, and watches the wire, the handlers and what users are told. It never looks inside
// the cores. Every method throws Violation when what it is shown breaks a promise.
class Model final : public Observer {
 public:
  Model(World& world, const Plan& plan);

  // ---- At the producer's sockets (model_wire.cpp)

  void producer_turned(std::span<const producer::Incoming> in,
                       std::span<const producer::Outgoing> out) override;
  void commit_was_hidden() override { commit_hidden_ = true; }
  void producer_restarted() override;
  void wall_clock_stepped() override { wall_clock_stepped_ = true; }
  [[nodiscard]] bool wall_clock_has_stepped() const { return wall_clock_stepped_; }

  // The wall clock at the first turn on each opening of the store.
  [[nodiscard]] const std::vector<std::int64_t>& first_turns() const { return first_turns_; }

  // ---- At the handlers (model_runs.cpp)

  void run_got_results(JobId job, const std::string& lines) override;
  void run_got_no_results(JobId id, wire::Run::End end) override {
    require(end == wire::Run::HANDED_BACK, "job {} is denied its results", id);
  }
  void run_started(JobId job, std::uint64_t lease, const std::string& payload) override;
  void run_checkpointed(JobId job, std::uint64_t lease, int step) override;
  void run_asked_to_stop(JobId job, std::uint64_t lease, bool grace_is_over) override;
  void run_ended(JobId job, std::uint64_t lease, wire::Run::End end) override;

  bool has_snoozed(JobId id) override {
    return std::ranges::count(job(id).leases, wire::Run::SNOOZED, &Lease::ended) > 0;
  }

  void report_taken_as_stored(JobId id, std::uint64_t token) override {
    require(job(id).lease(token)->acknowledged,
            "a consumer exits, but its report of job {} is not stored", id);
  }
  void excuse_crashes() override { crashes_excused_ = true; }

  // When a handler last ran, which may be now.
  [[nodiscard]] Time last_busy() const { return running_ > 0 ? world_.now() : last_run_end_; }

  // ---- At the clients (model_audit.cpp)

  void saw_result(std::size_t batch, const wire::Job& job);
  void saw_all_results(std::size_t batch);

  // When everything is final: every job as Show gives it, and every batch and queue.
  void audit(const std::vector<wire::Job>& shown, const wire::StatusReport& status);

  // The audit is over, and the jobs are about to be purged.
  void close() { closed_ = true; }

  [[nodiscard]] std::size_t runs() const { return runs_; }

 private:
  // Something that has a number on one connection.
  using Numbered = std::pair<producer::Route, std::uint64_t>;

  struct Lease {
    std::uint64_t token = 0;
    std::uint32_t attempt = 0;
    std::uint64_t turn = 0;
    Time pushed_at{};
    bool started = false;
    bool asked_to_stop = false;
    std::optional<wire::Run::End> ended{};  // At the handler.
    Time ended_at{};
    std::optional<wire::Run::End> reported{};  // Read by the producer, perhaps too late.
    Time reported_at{};
    bool acknowledged = false;
    std::set<std::string> checkpoints{};  // Read by the producer while this was the last lease.
  };

  struct Job {
    const Input* input = nullptr;
    const BatchPlan* batch = nullptr;
    JobId id = 0;
    std::optional<Time> first_read{};
    std::optional<std::uint64_t> confirmed_in_turn{};
    std::vector<Lease> leases{};
    std::string checkpoint{};  // The last one that a handler wrote.
    bool running = false;
    std::optional<Time> confirmed_at{};
    bool maybe_leased = false;     // In a hidden commit.
    bool maybe_cancelled = false;  // The producer has read a cancel that covers it.
    bool cancelled = false;        // And has answered it.
    bool maybe_retried = false;
    std::set<std::uint64_t> retries{};  // The commands that may have reopened it.
    std::size_t reopened = 0;
    bool owed_a_run = false;  // A retry was answered, and no lease has followed yet.
    std::optional<wire::Job> result{};
    JobId result_id = 0;  // With an idempotency key.

    Lease* lease(std::uint64_t token);
    [[nodiscard]] bool last_attempt_failed() const;
    [[nodiscard]] bool shares_key_with(const Job& other) const;
    [[nodiscard]] bool shares_group_with(const Job& other) const;
  };

  struct Tenant {
    bool paused = false;
    std::uint32_t running = 0;
    Time snoozed_until{};
    std::vector<Time> dispatches{};
  };

  struct Queue {
    const QueuePlan* plan = nullptr;
    bool paused = false;
    std::uint32_t running = 0;
    std::vector<Time> dispatches{};  // Since the producer last started.
    Time snoozed_until{};
    std::map<std::string, Tenant> tenants{};
  };

  // A retry or a cancel, as things stood when the producer first read it.
  struct Command {
    std::vector<Job*> covered{};
    std::map<Job*, std::size_t> failed{};  // To how many leases each had had.
  };

  struct Handshake {
    std::uint64_t credit = 0;  // The most that the producer has read.
    std::uint64_t pushed = 0;
  };

  Job& job(JobId id);
  Job& identify(JobId id, std::size_t input);
  std::span<Job> jobs_of(const BatchPlan& batch);
  std::span<Job> jobs_of(const std::string& batch);
  std::vector<Job*> jobs_in(const wire::Select& select);

  void read(const wire::Reports& reports);
  void read(const wire::Request& request);
  void read(const wire::Select& select);
  void answered(const wire::Request& request, const wire::Reply& reply);
  void acknowledged(const wire::Reports& reports);
  void pushed(const wire::Lease& lease, int offset);
  void check_follows_last_lease(const Job& job, const wire::Lease& lease) const;
  void check_checkpoint(const Job& job, const wire::Lease& lease) const;
  void check_may_run(const Job& job);
  void check_tenant_may_run(const Job& job, Queue& queue);
  void check_nothing_lingers() const;

  void audit_job(const Job& job, const wire::Job& shown, const wire::Batch& batch) const;
  void audit_order(const Job& first, const Job& second) const;
  void audit_counts(const wire::Batch& batch, wire::Counts real,
                    const std::vector<wire::Job>& shown);
  void audit_inputs() const;

  // model_dependencies.cpp
  static bool is_unmet(const wire::Job& shown) {
    return shown.outcome().error().starts_with("cancelled: it wa");
  }
  std::vector<Job*> prerequisites_of(const Job& dependent);
  void check_condition(const Job& leased);
  void audit_unmet(const std::vector<wire::Job>& shown);

  World& world_;
  const Plan& plan_;
  std::vector<Job> jobs_;  // One for each input, duplicates too.
  std::map<JobId, Job*> by_id_;
  std::map<std::string, Queue> queues_;
  std::map<Numbered, Handshake> handshakes_;
  std::map<Numbered, wire::Request> requests_;  // Not yet answered.
  std::map<std::uint64_t, Command> commands_;
  std::uint64_t resumed_in_turn_ = 0;
  bool any_retry_ = false;
  bool closed_ = false;
  std::set<std::size_t> watched_batches_;
  std::uint64_t turn_ = 0;
  std::size_t runs_ = 0;
  std::size_t running_ = 0;
  Time last_run_end_{};
  std::vector<std::int64_t> first_turns_;
  bool reopened_ = false;
  bool wall_clock_stepped_ = false;
  bool crashes_excused_ = false;
  bool commit_hidden_ = false;
};

}  // namespace drainq::simulation
