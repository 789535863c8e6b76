#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"
#include "tests/simulation/observer.h"
#include "tests/simulation/plan.h"
#include "tests/simulation/step_model.h"

namespace drainq::simulation {

// The promises that hold whatever users ask. Their jobs may be purged before anyone looks, so it
// follows each job in the store, and demands a reason for what happens to it there.
class MixedModel final : public Observer {
 public:
  MixedModel(World& world, const Plan& plan);

  // ---- Requests and their answers (mixed_model_wire.cpp)

  void producer_went_down() override;
  void turn_begins(std::span<const producer::Incoming> in) override;
  void commit_was_hidden() override { answers_match_store_ = false; }
  void producer_turned(std::span<const producer::Incoming> in,
                       std::span<const producer::Outgoing> out) override;
  void wall_clock_stepped() override { wall_clock_stepped_ = true; }

  // The kinds of request that were answered, and not refused.
  [[nodiscard]] const std::set<wire::Request::BodyCase>& served() const { return served_; }

  // ---- Jobs and their runs (mixed_model_jobs.cpp)

  void store_changed(const StoreView& store) override;
  void run_got_results(JobId job, const std::string& lines) override;
  void run_started(JobId job, std::uint64_t lease, const std::string& payload) override;
  void step_was_told(JobId job, std::uint64_t lease, const wire::Step& asked,
                     const wire::StepAnswer& answer) override {
    steps_.step_was_told(job, lease, asked, answer);
  }
  void run_ended(JobId job, std::uint64_t lease, wire::Run::End end) override;
  bool has_snoozed(JobId job) override { return jobs_.at(job).snoozed; }
  void report_taken_as_stored(JobId job, std::uint64_t lease) override;

  // ---- Workers and their schedules (mixed_model_workers.cpp)

  void producer_restarted() override;

  [[nodiscard]] std::size_t jobs() const { return jobs_.size(); }
  [[nodiscard]] std::size_t runs() const { return runs_; }
  [[nodiscard]] const StepModel& steps() const { return steps_; }

 private:
  // A request that the producer has read and not answered.
  struct Asked {
    wire::Request request;
    producer::Sender sender;
    std::uint64_t arrival = 0;  // Counts all requests.
    std::uint64_t turn = 0;

    [[nodiscard]] bool may_change() const;
    [[nodiscard]] bool may_delete_from(const std::string& queue) const;
    [[nodiscard]] bool covers(const std::string& queue) const {
      return !sender || sender->rights.covers(queue);
    }
  };

  // What is known of an input, once a Submit has brought it.
  struct Submitted {
    std::uint64_t arrival = 0;  // Of the first such Submit, as are the next two.
    std::uint64_t first_turn = 0;
    Time first_read{};
    std::uint64_t last_turn = 0;  // In which it may have been stored.
    std::string queue;
    std::string batch;
    bool stored = false;  // Or it may have been deleted in the turn that stored it.
  };

  // A span of views of the store in which a job had one outcome.
  struct Ending {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
    wire::State state = wire::STATE_UNSPECIFIED;
    std::string output;
    std::int64_t time = 0;
  };

  // As the last view had it.
  struct Job {
    std::string payload;
    std::string queue;
    std::string batch;
    std::string schedule;
    std::uint64_t index = 0;
    JobId shown_id = 0;
    wire::JobOptions::When when = wire::JobOptions::SUCCEEDED;
    std::int64_t batch_number = 0;
    Place place = Place::gone;
    std::uint64_t lease = 0;
    std::uint64_t first_view = 0;
    std::uint64_t last_view = 0;
    bool stand_in = false;
    bool merged = false;  // Its payload is not the one that it was made with.
    // Someone has asked for that since the job got its payload.
    bool may_be_cancelled = false;
    bool may_be_deleted = false;
    bool must_go = false;  // A deletion of it was confirmed.
    // Whether its batch had max_failures, and whether its payload's sender cannot have meant that.
    bool limited = false;
    bool limited_by_others = false;
    std::vector<Ending> endings{};
    std::optional<std::string> ran_with{};
    std::set<std::uint64_t> succeeded_under{};
    bool snoozed = false;
  };

  struct Worker {
    wire::Declare said;
    std::vector<std::string> queues;  // Of its key.
    Time heard{};
  };

  // mixed_model_workers.cpp
  void note_verdicts();
  void check_declared(const Asked& asked, const wire::Declared& answer);
  void check_owners(const wire::Request& request, const wire::ScheduleReport& report) const;
  [[nodiscard]] bool surely_counts(const Worker& worker) const;
  [[nodiscard]] bool may_have_heard_all() const;

  // mixed_model_wire.cpp
  void read(const wire::Submit& submit);
  void excuse_deleted_inputs(const Asked& asked);
  void answered(const Asked& asked, const wire::Reply& reply);
  void check_refusal(const Asked& asked, const wire::Reply& reply) const;
  void check_confirmed(const wire::Submit& submit, const wire::Submitted& submitted);
  void check_concealed(const Asked& asked, const wire::Reply& reply) const;
  void check_against_store(const Asked& asked, const wire::Reply& reply) const;
  void check_pushed(const wire::Push& push) const;
  void check_named(const wire::Show& show, const wire::Reply& reply) const;
  void check_keyed(const wire::Show& show, const wire::Reply& reply) const;
  void check_shown(const wire::Job& shown) const;
  void check_list(const Asked& asked, const wire::Selected& listed) const;
  void check_results(const wire::Results& request, const wire::ResultsPage& page) const;

  // mixed_model_jobs.cpp
  void take_payload(const StoredJob& stored, Job& job);
  void note_orders(const Asked& asked, JobId id, Job& job, const StoredJob* stored) const;
  void note_orders(JobId id, Job& job, const StoredJob* stored) const;
  void check_change(const StoredJob& stored, Job& job);
  void check_replaced(const StoredJob& stored, const Job& job) const;
  void check_cancelled(const StoredJob& stored, const Job& job) const;
  void check_dispatched(const StoredJob& stored) const;
  void check_purged(JobId id, const Job& job) const;
  void note_deletion(const wire::Delete& deletion);
  void check_deletions() const;
  [[nodiscard]] bool is_past_keep(std::int64_t ended_at) const;
  [[nodiscard]] bool is_at_work(const StoredJob& stand_in) const;
  [[nodiscard]] bool has_successor(const StoredJob& stored) const;

  World& world_;
  const Plan& plan_;
  const StoreView* store_ = nullptr;
  StepModel steps_;
  std::vector<Submitted> inputs_;
  std::map<JobId, Job> jobs_;
  std::vector<JobId> present_;  // In the last view.
  std::set<std::int64_t> batches_to_go_;
  std::multimap<std::pair<producer::Route, std::uint64_t>, Asked> asked_;
  std::vector<Asked> in_doubt_;  // A commit that failed may have applied them.
  std::set<std::pair<std::string, std::string>> keys_stored_;  // With their queues.
  std::set<wire::Request::BodyCase> served_;
  std::map<std::uint64_t, Worker> workers_;  // Heard since the store was opened, and not left.
  std::set<std::string> rejected_;           // Releases, in the last view.
  std::set<std::string> ever_rejected_;      // Or asked to be.
  std::set<std::uint64_t> present_views_;    // Of the workers, since they last surely changed.
  std::set<std::uint64_t> past_views_;
  Time opened_at_{};
  std::uint64_t arrivals_ = 0;
  std::uint64_t turn_ = 0;
  JobId last_job_ = 0;
  std::uint64_t view_ = 0;
  std::uint64_t view_before_turn_ = 0;
  std::size_t runs_ = 0;
  bool has_heard_all_ = false;       // This producer has shown that it has.
  bool answers_match_store_ = true;  // In this turn.
  bool wall_clock_stepped_ = false;
};

}  // namespace drainq::simulation
