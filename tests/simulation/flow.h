#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "consumer/core/job.h"
#include "consumer/core/steps.h"
#include "tests/simulation/client.h"
#include "tests/simulation/observer.h"

namespace drainq::simulation {

// The steps of one run, as a handler takes them. Its owner lets go of it when the run ends.
class Flow : public std::enable_shared_from_this<Flow> {
 public:
  struct Host {
    World& world;
    Client& client;
    Observer& model;
    consumer::Steps& steps;
    std::size_t slot = 0;
    std::function<void()> wake;
    std::function<void(bool)> end;  // With whether it has come through all its steps.
  };

  Flow(Host host, const consumer::Job& job, const std::vector<wire::StepCall>& calls)
      : host_(std::move(host)), job_(job.id), lease_(raw(job.lease)), calls_(calls) {}

  void go_on();

 private:
  using Then = std::function<void(const wire::StepAnswer&)>;

  std::function<void()> while_running(std::function<void()> action);
  void call(const wire::StepCall& call, Then then);
  void begin(wire::StepCall call);
  void work(wire::StepCall call);
  void submit(wire::StepCall call, const std::string& batch, std::uint64_t index);
  void step_ended();
  void give_up();

  Host host_;
  JobId job_;
  std::uint64_t lease_;
  const std::vector<wire::StepCall>& calls_;
  std::size_t next_ = 0;
  std::size_t open_ = 0;
  std::string children_;  // The batch of the last step that made any.
  bool over_ = false;
};

}  // namespace drainq::simulation
