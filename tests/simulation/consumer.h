#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "consumer/core/core.h"
#include "tests/simulation/flow.h"
#include "tests/simulation/network.h"
#include "tests/simulation/observer.h"
#include "tests/simulation/plan.h"

namespace drainq::simulation {

// A consumer's process: the real core, with handlers that behave as the plan says.
class Consumer {
 public:
  Consumer(World& world, const Plan& plan, Network& network, Client& client, Observer& model,
           const consumer::CoreOptions& options, std::function<void()> on_exit);

  void drain();
  void kill();
  void freeze(Time until);

  Socket& socket(Channel channel) { return channel == Channel::jobs ? jobs_ : results_; }
  [[nodiscard]] const std::string& name() const { return options_.name; }
  [[nodiscard]] const std::string& release() const { return options_.release; }
  [[nodiscard]] bool alive() const { return alive_; }
  [[nodiscard]] bool draining() const { return alive_ && grace_end_ != Time::max(); }
  [[nodiscard]] bool in_touch() const { return alive_ && core_.in_touch(); }
  [[nodiscard]] bool said_goodbye() const { return said_goodbye_; }
  [[nodiscard]] std::vector<JobId> running() const;

 private:
  struct Run {
    JobId job = 0;
    std::uint64_t lease = 0;
    const Input* input = nullptr;
    wire::Run::End end = wire::Run::END_UNSPECIFIED;
    Time ends_at = Time::max();
    Time checkpoint_at = Time::max();
    int checkpoints = 0;
    std::shared_ptr<Flow> flow{};
  };

  void wake();
  void read_sockets();
  void turn();
  void start(std::size_t slot);
  void launch(std::size_t slot, const consumer::Job& job);
  void begin_flow(std::size_t slot, const consumer::Job& job);
  void store_page(consumer::FetchedPage& fetched);
  void advance(std::size_t slot);
  void restart_handler();
  void ask_to_stop(Run& run);
  void check_exit(int code);
  void leave();

  World& world_;
  const Plan& plan_;
  Client& client_;
  Observer& model_;
  consumer::CoreOptions options_;
  std::function<void()> on_exit_;
  consumer::Core core_;
  Alarm alarm_;
  Socket jobs_;
  Socket results_;
  std::vector<std::optional<Run>> slots_;
  std::map<std::size_t, consumer::Job> parked_;  // Their `results_file` is its content.
  std::vector<std::pair<JobId, std::uint64_t>> finished_;
  Time next_turn_{};
  Time grace_end_ = Time::max();
  bool broken_ = world_.chance(50);
  bool signalled_ = false;
  bool alive_ = true;
  bool said_goodbye_ = false;
};

}  // namespace drainq::simulation
