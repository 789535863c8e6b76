#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "consumer/handlers/program.h"
#include "consumer/pool/pool.h"
#include "drainq/consumer.h"

namespace drainq::consumer {

using HandlerDefinition = std::variant<HandlerFunction, Program>;

// The handlers that are to share a set of slots.
struct PoolPlan {
  void add(std::span<const std::string> served, HandlerDefinition definition);

  [[nodiscard]] std::size_t default_slots() const;
  // The most that its handlers run at once.
  [[nodiscard]] std::size_t processes(std::size_t with_slots) const;
  [[nodiscard]] bool forks() const;
  // `cleanup` may be null if there are no processes.
  [[nodiscard]] Pool::MakeHandler handler_maker(CleanupProcess* cleanup) const;

  std::size_t slots = 0;
  std::vector<std::string> queues;
  std::vector<std::size_t> handlers;  // For each queue, its place among the definitions.
  std::vector<HandlerDefinition> definitions;
  std::vector<HandlerCommand> persistent;
  bool has_commands = false;  // Other than those.
};

}  // namespace drainq::consumer
