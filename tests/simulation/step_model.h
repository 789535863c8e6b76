#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"
#include "producer/core/messages.h"
#include "tests/simulation/store_view.h"

namespace drainq::simulation {

// The rows of one job's steps and signals.
struct StoredSteps {
  stored::Steps head;
  std::map<std::uint32_t, wire::Step> steps;  // Forgotten ones too.
  std::vector<std::string> unread;            // The values of its signals.

  [[nodiscard]] bool stands(std::uint32_t number) const;
  [[nodiscard]] const wire::Step* find(const std::string& name) const;  // If it stands.
  [[nodiscard]] std::size_t copies_of_signal(const std::string& value) const;
};

// Throws Violation if the rows contradict each other.
std::map<JobId, StoredSteps> read_steps(const StoreView& store);

// For each wait of a suspended job, a signal that ends it, unless one is there. So a job whose
// cause has come gets no help.
std::vector<wire::Request> missing_signals(const StoreView& store);

// The promises about steps.
class StepModel {
 public:
  void request_was_read(const wire::Request& request);
  void turn_begins(std::span<const producer::Incoming> in);
  void producer_turned(std::span<const producer::Outgoing> out) const;
  void store_changed(const StoreView& store);
  void step_was_told(JobId id, std::uint64_t lease, const wire::Step& asked,
                     const wire::StepAnswer& answer) const;
  void signal_was_confirmed(JobId id, const std::string& value) const;
  void run_started(JobId id, bool has_flow);
  void run_ended(JobId id, wire::Run::End end);

  // Whether the job is a child, and its parent has been seen to end without success.
  [[nodiscard]] bool may_go_with_parent(const StoredJob& job) const;
  [[nodiscard]] std::size_t steps() const { return steps_; }
  [[nodiscard]] std::size_t undo_jobs() const { return undo_batches_.size(); }

 private:
  struct Known {
    std::uint64_t lease = 0;  // In the last view.
    bool has_failed = false;  // Or it was cancelled or deleted, at some time.
    bool may_have_succeeded = false;
    bool may_run = true;
    std::uint64_t retries = 0;
    std::set<std::uint32_t> undone{};  // The steps that got an undo job since its last retry.
  };

  void check_change(JobId id, const StoredSteps& now);
  void check_undo_job(const stored::Batch& batch);
  void check_all_undone(JobId id, const StoredSteps& rows) const;

  const StoreView* store_ = nullptr;
  std::map<JobId, StoredSteps> rows_;  // In the last view.
  std::map<JobId, Known> jobs_;
  std::set<std::int64_t> undo_batches_;
  std::set<std::string> deleted_queues_;                             // Someone has asked for that.
  std::set<std::pair<producer::Route, std::uint64_t>> stale_calls_;  // Of this turn, by report.
  std::size_t steps_ = 0;
  bool retry_was_asked_ = false;
};

}  // namespace drainq::simulation
