#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "tests/simulation/cluster.h"
#include "tests/simulation/model.h"

namespace drainq::simulation {

// In some plans, keeps `drainq schedule`s going through the faults. No consumer serves their queue:
// their jobs end by being cancelled, and the model leaves them alone.
class Scheduled {
 public:
  Scheduled(Cluster& cluster, const Model& model, Time healed_at);

  [[nodiscard]] bool done() const { return errands_ == 0; }

  // To be sent once no copy of an earlier request can be about.
  [[nodiscard]] std::vector<wire::Request> removals() const;

  // Each due time has one job, or a reason to have none. Takes them out of the rest of the audit.
  void audit(std::vector<wire::Job>& jobs, wire::StatusReport& status) const;

 private:
  struct Kept {
    wire::ScheduleSpec spec;
    std::int64_t first_at = 0;  // Its next time, when it was first and last seen.
    std::int64_t next_at = 0;
    std::vector<JobId> runs{};  // Made by `schedule run`.
  };

  void call(Time delay, const wire::Request& request, Client::OnReply on_reply);
  void set(Kept& kept);
  void tend(Kept& kept);
  void cancel(wire::Select select, const std::function<void()>& then);
  void audit(const Kept& kept, std::vector<wire::Job> jobs) const;
  [[nodiscard]] bool was_missed(const Kept& kept, std::int64_t time, std::int64_t by) const;

  Cluster& cluster_;
  const Model& model_;
  Time healed_at_;
  std::vector<Kept> kept_;
  std::size_t errands_ = 0;
};

}  // namespace drainq::simulation
