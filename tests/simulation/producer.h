#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "producer/core/core.h"
#include "tests/simulation/model.h"
#include "tests/simulation/network.h"
#include "tests/support/fake_disk.h"

namespace drainq::simulation {

// The producer's process and its disk: the real core and store, in a loop that can be made to fail.
// Each fault is over at `until`.
class Producer {
 public:
  // What happens to the next commit.
  enum class Trap : std::uint8_t {
    crash_during,    // Before its first write, or after any of them.
    crash_after,     // It is stored, and nothing is sent.
    disk_fails,      // And goes on failing.
    outcome_hidden,  // It is stored, and throws all the same.
  };

  Producer(World& world, const Plan& plan, Network& network, Model& model);

  void stop(Time until);
  void crash(Time until);
  void freeze(Time until);
  void set_trap(Trap trap, Time until);
  void restart_to_keep(Time keep);

  // Ends the producer, and looks into its store.
  std::vector<std::string_view> tables_in_use();

 private:
  class TrappedStore;

  void start();
  void turn();
  void commit(producer::Store& store, const producer::Changes& changes);
  void go_down(Time until);
  [[nodiscard]] producer::Moment moment() const;

  World& world_;
  const Plan& plan_;
  Network& network_;
  Model& model_;
  Alarm alarm_;
  test::FakeDisk disk_;
  std::optional<producer::Core> core_;
  Time started_{};
  Time down_until_{};
  std::optional<Trap> trap_;
  Time trap_until_{};
  Time keep_ = std::chrono::days{7};
  std::size_t round_trips_ = 0;  // In this turn.
  bool opened_ = false;
  bool crashing_ = false;
};

}  // namespace drainq::simulation
