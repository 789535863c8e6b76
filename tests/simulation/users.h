#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "drainq/client.pb.h"
#include "tests/simulation/client.h"
#include "tests/simulation/model.h"
#include "tests/simulation/plan.h"

namespace drainq::simulation {

// Carries out the plan through the clients socket: submits, watches results, and gives commands.
class Users {
 public:
  Users(World& world, const Plan& plan, Client& client, Model& model);

  void pause(const std::string& queue, bool paused, const std::string& tenant = {});
  [[nodiscard]] bool done() const { return errands_ == 0; }

 private:
  struct Submission {
    std::uint64_t submitter = 0;
    bool resumed = false;
    std::size_t unanswered = 0;
    std::size_t sent = 0;
    std::size_t confirmed = 0;
    JobId first_job = 0;
  };

  // Both count as an errand until their function has returned.
  void call(const wire::Request& request, Client::OnReply on_reply = {});
  void later(Time delay, std::function<void()> action);

  void set_limits(std::size_t queue);
  void set_tenant_limits(std::size_t queue);
  void begin();
  void edit(int version, JobId job);
  [[nodiscard]] bool may_begin(std::size_t batch) const;
  void submit_more(std::size_t batch);
  void submit(std::size_t batch, std::size_t from, std::size_t to);
  void confirmed(std::size_t batch, const wire::Submitted& submitted);
  void watch(std::size_t batch, wire::Results::Order order, std::uint64_t cursor);
  void select(wire::Select::Action action, std::size_t batch, JobId job);
  void step_through(const wire::Request& request);
  [[nodiscard]] bool has_endless_job(std::size_t batch) const;

  World& world_;
  const Plan& plan_;
  Client& client_;
  Model& model_;
  std::vector<Submission> submissions_;
  std::size_t errands_ = 0;
};

}  // namespace drainq::simulation
