#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "producer/core/core.h"
#include "tests/simulation/disk.h"
#include "tests/simulation/network.h"
#include "tests/simulation/observer.h"
#include "tests/simulation/plan.h"
#include "tests/simulation/store_view.h"

namespace drainq::simulation {

// The producer's process and its disk: the real core and store, in a loop that can be made to fail.
// Each fault is over at `until`.
class Producer {
 public:
  // What happens to one of the next few commits.
  enum class Trap : std::uint8_t {
    crash_during,    // Before its first write, or after any of them.
    crash_after,     // It is stored, and nothing is sent.
    disk_fails,      // And goes on failing.
    outcome_hidden,  // It is stored, and throws all the same.
  };

  Producer(World& world, const Plan& plan, Network& network, Observer& model);

  void stop(Time until);
  void crash(Time until);
  void freeze(Time until);
  void fill_disk(Time until);
  void set_trap(Trap trap, Time until);
  void restart_to_keep(Time keep);
  void make_turns_instant() { turn_cost_ = {}; }

  // As of the last commit or opening. It has been audited.
  [[nodiscard]] const StoreView& store() const { return view_; }

 private:
  class TrappedStore;

  void start();
  void turn();
  void commit(producer::Store& store, const producer::Changes& changes);
  void store_changed();
  void go_down(Time until);
  [[nodiscard]] producer::ClockReading moment() const;

  World& world_;
  const Plan& plan_;
  Network& network_;
  Observer& model_;
  Alarm alarm_;
  std::unique_ptr<Disk> disk_;
  StoreView view_;
  std::optional<producer::Core> core_;
  Time started_{};
  Time down_until_{};
  std::optional<Trap> trap_;
  Time trap_until_{};
  // So that it also falls between turns that follow each other at once.
  int commits_before_trap_ = 0;
  Time keep_ = plan_.keep;
  Time turn_cost_ = plan_.turn_cost;
  std::size_t round_trips_ = 0;  // In this turn.
  bool opened_ = false;
  bool crashing_ = false;
  bool in_doubt_ = false;  // The last commit threw, and what it left has been looked at.
};

}  // namespace drainq::simulation
