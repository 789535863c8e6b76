#include "consumer/pool/plan.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <thread>
#include <utility>

#include "common/limits.h"
#include "consumer/handlers/persistent.h"
#include "consumer/handlers/step_server.h"

namespace drainq::consumer {
namespace {

unsigned usable_cpus() {
  cpu_set_t allowed;
  unsigned cpus = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? static_cast<unsigned>(CPU_COUNT(&allowed))
                      : std::thread::hardware_concurrency();
  // A container's quota. Without one the file begins with "max".
  unsigned quota = 0;
  unsigned period = 0;
  if (std::ifstream file{"/sys/fs/cgroup/cpu.max"}; file >> quota >> period && period > 0) {
    cpus = std::min(cpus, (quota + period - 1) / period);
  }
  return std::clamp(cpus, 1U, limits::slots);
}

}  // namespace

void PoolPlan::add(std::span<const std::string> served, HandlerDefinition definition) {
  queues.insert(queues.end(), served.begin(), served.end());
  handlers.resize(queues.size(), definitions.size());
  if (const auto* program = std::get_if<Program>(&definition)) {
    if (program->command.persistent) persistent.push_back(program->command);
    has_commands = has_commands || !program->command.persistent;
  }
  definitions.push_back(std::move(definition));
}

std::size_t PoolPlan::default_slots() const {
  unsigned most = persistent.empty() ? usable_cpus() : 1;
  for (const HandlerCommand& command : persistent) {
    const bool has_no_size = command.on_demand && command.per_process == 0;
    most = std::max(most, has_no_size ? usable_cpus() : command.per_process);
  }
  return most;
}

// Each persistent handler has its own, and the other commands share one for each slot.
std::size_t PoolPlan::processes(std::size_t with_slots) const {
  std::size_t count = has_commands ? with_slots : 0;
  for (const HandlerCommand& command : persistent) {
    count += PersistentHandler::most_processes(with_slots, command);
  }
  return count;
}

bool PoolPlan::forks() const {
  return std::ranges::any_of(persistent, [](const auto& each) { return each.fork_server >= 0; });
}

Pool::MakeHandler PoolPlan::handler_maker(CleanupProcess* cleanup) const {
  const auto entries = has_commands ? cleanup->reserve(slots) : std::span<CleanupProcess::Entry>{};
  // The commands share it, and it must go with them.
  std::weak_ptr<StepServer> shared;
  return [this, cleanup, entries,
          shared](const HandlerSetup& setup) mutable -> std::unique_ptr<Handler> {
    const HandlerDefinition& definition = definitions[setup.handler];
    if (const auto* function = std::get_if<HandlerFunction>(&definition)) {
      return make_function_handler(setup, *function);
    }
    const auto& program = std::get<Program>(definition);
    if (program.command.persistent) {
      return std::make_unique<PersistentHandler>(setup, program, *cleanup);
    }
    auto steps =
        shared.expired() ? std::make_shared<StepServer>(setup.host, entries) : shared.lock();
    shared = steps;
    return make_command_handler(setup, program, *cleanup, entries, std::move(steps));
  };
}

}  // namespace drainq::consumer
