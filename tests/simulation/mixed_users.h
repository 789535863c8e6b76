#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/simulation/cluster.h"

namespace drainq::simulation {

using RequestKind = wire::Request::BodyCase;

// Every kind that the wire has.
const std::vector<RequestKind>& request_kinds();

// Sends requests of every kind, a few at a time and with no regard for each other, from clients
// with and without keys. They use few names, so that they meet.
class MixedUsers {
 public:
  explicit MixedUsers(Cluster& cluster);

  [[nodiscard]] bool done() const { return errands_ == 0; }

 private:
  struct Batch {
    std::string name;
    std::string queue;
    std::uint64_t inputs = 0;  // Sent so far.
  };

  // ---- Sending, and following up (mixed_users.cpp)

  void later(Time delay, std::function<void()> action);
  void burst();
  void send(Client& client, const wire::Request& request);
  void follow_up(Client& client, wire::Request request, const wire::Reply& reply);
  void keep_page(const wire::BackupPage& page);

  // ---- Drawing (mixed_requests.cpp)

  // Leaves the request empty if there is to be no more of the kind.
  void draw(RequestKind kind, wire::Request& request);
  void draw(wire::Submit& submit);
  void draw_inputs(wire::Submit& submit);
  void draw_prerequisites(wire::JobOptions& options);
  void draw(wire::Results& results);
  void draw(wire::Status& status);
  void draw(wire::Select& select);
  void draw(wire::Match& match);
  void draw(wire::Configure& configure);
  void draw(wire::Releases& releases);
  void draw(wire::SetSchedules& change);
  void draw(wire::Schedules& schedules);
  void draw(wire::Declare& declare);
  void draw(wire::Show& show);
  void draw(wire::Signal& signal);
  void draw(wire::Drain& drain);
  void draw(wire::Delete& deletion);

  [[nodiscard]] bool on_graph() const { return cluster_.plan.focus == Plan::Focus::graph; }
  const std::string& any_queue() { return world_.pick(cluster_.plan.queues).name; }
  const Batch& any_batch();
  JobId any_job();
  std::string any_tenant() { return std::to_string(world_.between(1, 3)); }
  std::string any_schedule() { return fmt::format("s{}", world_.between(0, 3)); }
  const char* any_owner() { return world_.chance(70) ? "app" : ""; }
  std::uint32_t any_hold() { return world_.chance(50) ? 0 : world_.between(1U, 300U); }

  Cluster& cluster_;
  World& world_;
  std::vector<std::unique_ptr<Client>> keyed_;
  std::vector<RequestKind> kinds_;  // Those of this schedule, the likelier ones several times.
  std::vector<Batch> batches_;
  std::size_t focus_ = 0;  // The batch that most requests of a burst are about.
  std::size_t next_input_ = 0;
  JobId last_job_ = 1;  // The highest that any reply has named.
  bool backing_up_ = false;
  producer::Changes backup_;
  std::size_t errands_ = 0;
};

}  // namespace drainq::simulation
