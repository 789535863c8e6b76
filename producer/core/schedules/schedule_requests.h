#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "producer/core/principal.h"
#include "producer/core/schedules/scheduler.h"

namespace drainq::producer {

// Answers what clients ask about schedules. It throws UsageError before anything has changed.
class ScheduleRequests : public UsesParts {
 public:
  using Spared = std::function<bool(const wire::ScheduleSpec&)>;  // From a removal.

  ScheduleRequests(Parts& parts, ScheduleRows& rows, Scheduler& scheduler)
      : UsesParts(parts), rows_(rows), scheduler_(scheduler) {}

  void set(const wire::SetSchedules& request, const Spared& spared, wire::ScheduleReport& report);
  void answer(const wire::Schedules& request, const Rights& rights, wire::ScheduleReport& report);
  void describe(const wire::Status& request, wire::StatusReport& report);

  // For checking a sender's rights.
  void read_ahead(const wire::SetSchedules& request) { rows_.read_ahead(names_in(request)); }
  std::optional<std::string> queue_of(const std::string& name);

 private:
  static std::vector<std::string> names_in(const wire::SetSchedules& request);
  [[nodiscard]] wire::ScheduleSpec checked(wire::ScheduleSpec spec) const;
  void set_one(wire::ScheduleSpec spec, bool dry_run, wire::Schedule& out);
  void list(const wire::Schedules& request, const Rights& rights, wire::ScheduleReport& report);
  void set_paused(Schedule& schedule, bool paused);
  void view(const Schedule& schedule, std::size_t payload_bytes, wire::Schedule& out) const;

  ScheduleRows& rows_;
  Scheduler& scheduler_;

  // A page that ended on a schedule whose name its reader may not see.
  struct HiddenCursor {
    std::string given;
    std::string name;
  };
  std::deque<HiddenCursor> hidden_cursors_;  // The latest.
  std::int64_t last_cursor_number_ = 0;
};

}  // namespace drainq::producer
