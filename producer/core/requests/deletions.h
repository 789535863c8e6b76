#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "producer/core/requests/selections.h"
#include "producer/core/requests/status.h"
#include "producer/core/schedules/schedule_rows.h"
#include "producer/core/upkeep/retention.h"

namespace drainq::producer {

// Deletes queues and batches, a step each turn: it cancels their jobs as `drainq cancel` does, and
// once none is left running, purges them as their retention would. Only the order is stored, since
// every step can be taken again.
class Deletions {
 public:
  Deletions(Ledger& ledger, const Meta& meta, Jobs& jobs, Tenants& tenants, Verdicts& verdicts,
            Selections& selections, Retention& retention, StatusViews& views,
            ScheduleRows& schedules);

  // These throw UsageError. The first returns false if it is to be called again in the next turn,
  // with the same `schedule_cursor`, which begins empty.
  bool answer(const wire::Delete& request, std::string& schedule_cursor, wire::Deletion& out);
  void check(const wire::Submit& submit) const;

  // A turn cancels before it dispatches, and purges after its answers.
  void cancel_step();
  void purge_step();
  [[nodiscard]] std::chrono::milliseconds patience() const;

 private:
  struct Order {
    stored::Deletion record;
    std::optional<wire::Select> cancel;  // While it takes its steps.
    std::int64_t cancel_again = 0;
    bool unfinished = true;  // These two are of its jobs, at the last look.
    bool running = false;
    bool settled = false;  // They may be purged.
    std::optional<Key> next_batch = Key{{}, lowest_number};
    JobId next_single = 1;
  };

  [[nodiscard]] const Order* find(const wire::Delete& request) const;
  bool check_schedules(const std::string& queue, std::string& cursor);
  wire::Counts counts(const stored::Deletion& record);
  void cancel(Order& order);
  // These return whether they have finished.
  bool purge(Order& order, const Budget& budget);
  bool purge_batches(Order& order, const Budget& budget);
  bool purge_singles(Order& order, const Budget& budget);
  bool forget_settings(const std::string& name);

  Ledger& ledger_;
  const Meta& meta_;
  Jobs& jobs_;
  Tenants& tenants_;
  Verdicts& verdicts_;
  Selections& selections_;
  Retention& retention_;
  StatusViews& views_;
  ScheduleRows& schedules_;
  std::map<std::int64_t, Order> orders_;
};

}  // namespace drainq::producer
