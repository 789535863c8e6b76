#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "ledger/records.pb.h"
#include "producer/core/jobs/ages.h"
#include "producer/core/ledger/ledger.h"
#include "producer/core/metrics.h"

namespace drainq::producer {

inline std::uint64_t left_of(std::uint64_t total, std::uint64_t used) {
  return total - std::min(total, used);
}

struct Queue {
  std::string name;
  QueueMetrics& metrics;
  std::uint64_t running = 0;
  stored::Queue record;  // Change it through Queues::edit.
  Ages ages;             // Likewise.
  bool dirty = false;
  bool changed = false;  // Since Queues::take_changed.

  // Without those that have no tenant.
  std::unordered_map<std::string, std::uint64_t> running_by_tenant;
  std::uint64_t running_with_tenant = 0;
  // See Shares.
  struct Round {
    std::int64_t place = 0;  // Of the lane that was last served.
    std::int64_t end = 0;
  };
  std::map<std::string, Round> rounds;  // By level.
  // At the levels before these, for jobs and for suspects, every tenant is held back.
  std::array<std::string, 2> search_from;
  bool tenants_held = false;  // When a slot was last free, every tenant with a job was held back.

  // No lane of its ready jobs, or of its suspects, has a lower name. Empty if none is known.
  std::array<std::string, 2> floors;

  // The rate limit's bucket. A restart takes it to have been empty at the record's `last_start`.
  double tokens = 0;
  std::int64_t refilled = 0;

  [[nodiscard]] std::uint64_t runnable() const { return record.ready() + record.suspects(); }
  [[nodiscard]] std::uint64_t waiting() const {
    return runnable() + record.parked() + record.delayed() + record.grouped() + record.blocked();
  }
  // Whether its jobs go only to free slots.
  [[nodiscard]] bool limited() const {
    return record.concurrency() > 0 || record.rate() > 0 || record.tenant_concurrency() > 0 ||
           record.tenant_rate() > 0 || record.limited_tenants() > 0 || record.at_most_once() > 0;
  }
  [[nodiscard]] std::uint64_t running_for(const std::string& tenant) const;
  void count_running(const std::string& tenant, std::int64_t change);
  [[nodiscard]] bool at_concurrency() const {
    return record.concurrency() > 0 && running >= record.concurrency();
  }

  // How many more jobs a pause, a snooze and the limits let go, as of the last refill().
  [[nodiscard]] std::uint64_t allowance() const;
  [[nodiscard]] double tokens_at(std::int64_t now) const;
  void refill(std::int64_t now);
  // When the snooze and the rate next let a job go, as of the last refill().
  [[nodiscard]] std::int64_t next_start() const;
};

// Every queue, in memory. One exists while it has a job or a setting.
class Queues {
 public:
  Queues(Ledger& ledger, Metrics& metrics, std::int64_t now);

  Queue* find(const std::string& name);
  Queue& get(const std::string& name);  // Creates it if need be.
  stored::Queue& edit(Queue& queue);
  std::map<std::string, Queue>& all() { return queues_; }

  // Those that have had a runnable job since the last flush, by name.
  [[nodiscard]] const std::map<std::string_view, Queue*>& runnable() const { return runnable_; }
  void note_runnable(Queue& queue) { runnable_.emplace(queue.name, &queue); }

  // Those that may have a job for a consumer for which they had none. An edit counts as a change.
  void note_change(Queue& queue);
  std::vector<Queue*> take_changed();

  // Throws Refused if `name` is not valid, is being deleted, or would be one queue too many.
  void check_room(const std::string& name) const;

  void flush();

  std::set<std::string> deleting;  // These take no job, schedule or setting.

 private:
  Ledger& ledger_;
  Metrics& metrics_;
  std::map<std::string, Queue> queues_;
  std::map<std::string_view, Queue*> runnable_;
  Queue* latest_ = nullptr;
  std::vector<Queue*> dirty_;
  std::vector<std::string> changed_;  // By name, since a flush may remove a queue.
};

}  // namespace drainq::producer
