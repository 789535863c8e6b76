#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drainq/consumer.pb.h"
#include "producer/core/sizes.h"
#include "tests/simulation/world.h"

// What a seed's users want done. The faults that get in their way are in faults.h.
namespace drainq::simulation {

// A job to be. Its payload is its position in Plan::inputs.
struct Input {
  enum class Kind : std::uint8_t {
    ordinary,  // Fails its first `failures` attempts, and then succeeds.
    hopeless,  // Fails for good.
    hanging,   // Runs into its timeout every time.
    endless,   // Runs until it is cancelled.
    poison,    // Kills its consumer.
  };

  Kind kind = Kind::ordinary;
  std::size_t batch = 0;
  wire::JobOptions options;
  std::uint32_t failures = 0;
  Time work{};
  std::optional<wire::Run::Scope> snoozes;  // Its first run does, for `snooze`.
  Time snooze{};
  int checkpoints = 0;  // Written in each run.
  // Its steps, before `work`. One that is `beside` begins with the one before it.
  std::vector<wire::StepCall> flow;
  std::vector<std::size_t>
      after_inputs;  // Each is the first of its batch, whose id users are told.

  [[nodiscard]] bool dependent() const {
    return !after_inputs.empty() || !options.after_batches().empty();
  }
};

struct BatchPlan {
  std::string name;
  std::string queue;
  std::size_t first = 0;  // In Plan::inputs.
  std::size_t size = 0;
  std::uint64_t max_failures = 0;
};

struct QueuePlan {
  std::string name;
  std::uint32_t concurrency = 0;
  double rate = 0;
  std::uint32_t tenant_concurrency = 0;
  double tenant_rate = 0;
  bool breaker = false;
};

// No consumer serves it, and the model leaves it alone.
inline const std::string edits_queue = "edits";

struct Plan {
  explicit Plan(World& world);

  [[nodiscard]] const Input& input(const std::string& payload) const;

  // Users ask anything at random while jobs are purged, and take their inputs in turn. Otherwise
  // they carry out `batches`, of which the model can demand much more.
  bool mixed;
  // Every fault stays within the conditions under which a deploy repeats nothing.
  bool gentle;
  Time consumer_timeout;
  Time latency;
  Time turn_delay;  // The most that an arrival waits for a turn, while others join it.
  Time turn_cost;   // The most that a turn takes if another follows at once.
  Time keep;
  Time span;  // Submissions, commands and the first faults come within this time.
  producer::Sizes sizes;
  bool remote;  // The store says that it is, so the core reads it in waves.
  bool sqlite;  // It is the real one, and not plain maps.
  // What most requests of a mixed schedule are about. Some faults take several steps of one kind.
  enum class Focus : std::uint8_t { none, graph, schedules } focus = Focus::none;
  bool dependencies = false;  // Then a batch may name those before it.
  bool tenants_held = false;  // By a limit, a pause or a snooze, at some time.
  // Then some jobs have them, and users leave the first inputs to undo jobs and children.
  bool steps = false;
  static constexpr std::size_t undo_input = 0;
  static constexpr std::size_t first_child_input = 1;
  static constexpr std::size_t step_inputs = 3;
  int edits = 0;                          // Debounced submissions of one key, to `edits_queue`.
  std::vector<std::string> releases{""};  // The labels that consumers draw from.
  Time broken_until{};                    // Until then half of the consumers fail every job.
  std::vector<QueuePlan> queues;
  std::vector<BatchPlan> batches;
  std::vector<Input> inputs;
};

}  // namespace drainq::simulation
