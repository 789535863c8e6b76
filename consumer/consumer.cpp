#include "drainq/consumer.h"

#include <sched.h>
#include <spdlog/fmt/fmt.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <set>
#include <span>
#include <string_view>
#include <thread>
#include <utility>
#include <variant>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "consumer/core/queue_list.h"
#include "consumer/handlers/child.h"
#include "consumer/handlers/command.h"
#include "consumer/handlers/function.h"
#include "consumer/handlers/persistent.h"
#include "consumer/pool/loop.h"

namespace drainq {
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

std::size_t descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) throw_errno("getrlimit");
  return limit.rlim_cur;
}

// Running out later would fail jobs that are not at fault.
template <class CountProcesses>
void secure_descriptors(std::size_t slots, CountProcesses processes) {
  constexpr std::size_t own = 48;  // For the sockets and the rest of the process.
  const auto needed = [&](std::size_t with_slots) {
    return own + (processes(with_slots) * consumer::Child::descriptors);
  };
  // Handlers inherit the limit and some dislike a high one, so it is raised only when it is tight.
  if (needed(slots) > descriptor_limit() / 2) raise_descriptor_limit();
  const std::size_t limit = descriptor_limit();
  std::size_t most = slots;
  while (most > 0 && needed(most) > limit) --most;
  if (most == slots) return;
  throw UsageError(fmt::format(
      "-j {} needs {} open files, but the limit is {}: raise it (ulimit -n){}", slots,
      needed(slots), limit, most > 0 ? fmt::format(", or use at most -j {}", most) : ""));
}

std::vector<int> drain_signals() {
  if (has_default_action(SIGHUP)) return {SIGTERM, SIGINT, SIGHUP};
  return {SIGTERM, SIGINT};
}

std::string this_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<consumer::Producer> locate_producers(const ConsumerOptions& options) {
  const std::vector<Address> bases = parse_addresses(options.connect);
  const auto locate = [&](const std::string& given, Channel channel, std::size_t index) {
    if (given.empty()) return bases[index].at(channel);
    const std::vector<Address> addresses = parse_addresses(given);
    if (addresses.size() != bases.size()) {
      throw UsageError(
          "--jobs-address and --results-address need one address for each in --connect");
    }
    return addresses[index];
  };
  std::vector<consumer::Producer> producers;
  for (std::size_t i = 0; i < bases.size(); ++i) {
    const Address jobs = locate(options.jobs_address, Channel::jobs, i);
    producers.push_back({.label = (options.jobs_address.empty() ? bases[i] : jobs).text(),
                         .jobs = jobs,
                         .results = locate(options.results_address, Channel::results, i)});
  }
  return producers;
}

void log_drain_outcome(int code) {
  if (code == exit_code::done) {
    log().info("drained");
  } else if (code == exit_code::grace_ran_out) {
    log().warn("the grace ran out: the interrupted jobs were handed back");
  } else {
    log().error(
        "leaving without the producer's acknowledgement: if it lacks results, those jobs run "
        "again");
  }
}

}  // namespace

struct Consumer::State {
  using Recipe = std::variant<HandlerFunction, consumer::Program>;

  void add(std::string_view queues, Recipe recipe) {
    const std::vector<std::string> added = consumer::parse_queue_list(queues);
    std::set<std::string_view> seen;
    for (const std::string& queue : added) {
      if (served.contains(queue) || !seen.insert(queue).second) {
        throw UsageError(fmt::format("the queue {} has a handler already", queue));
      }
    }
    if (served.size() + added.size() > limits::queues_per_consumer) {
      throw UsageError(
          fmt::format("a consumer serves at most {} queues", limits::queues_per_consumer));
    }
    served.insert(added.begin(), added.end());
    core.queues.insert(core.queues.end(), added.begin(), added.end());
    core.handlers.resize(core.queues.size(), recipes.size());
    recipes.push_back(std::move(recipe));
  }

  // Each persistent handler has its own, and the other commands share one for each slot.
  [[nodiscard]] std::size_t processes(std::size_t slots) const {
    std::size_t count = has_commands ? slots : 0;
    for (const std::size_t jobs : per_process) count += consumer::processes_for(slots, jobs);
    return count;
  }

  [[nodiscard]] std::size_t default_slots() const {
    if (per_process.empty()) return usable_cpus();
    return std::max<std::size_t>(std::ranges::max(per_process), 1);
  }

  [[nodiscard]] std::unique_ptr<consumer::Handler> make_handler(
      const consumer::Post& post, consumer::Guardian* guardian,
      std::span<consumer::Guardian::Entry> command_entries) const {
    const Recipe& recipe = recipes[post.handler];
    if (const auto* function = std::get_if<HandlerFunction>(&recipe)) {
      return std::make_unique<consumer::FunctionHandler>(post, *function);
    }
    const auto& program = std::get<consumer::Program>(recipe);
    if (program.command.persistent) {
      return std::make_unique<consumer::PersistentHandler>(post, program, *guardian);
    }
    return std::make_unique<consumer::CommandHandler>(post, program, *guardian, command_entries);
  }

  consumer::CoreOptions core;
  consumer::LoopOptions loop;
  bool handle_signals = true;
  std::set<std::string> served;
  std::vector<Recipe> recipes;           // One for each of the core's handlers.
  std::vector<std::size_t> per_process;  // One for each persistent handler.
  bool has_commands = false;             // Other than those.
  consumer::DrainRequest drain_request;
};

Consumer::Consumer(ConsumerOptions options) : state_(std::make_unique<State>()) {
  if (options.slots > limits::slots) {
    throw UsageError(fmt::format("a consumer has at most {} slots", limits::slots));
  }
  if (options.name.size() > limits::name_bytes) {
    throw UsageError(fmt::format("a consumer's name has at most {} bytes", limits::name_bytes));
  }
  if (!options.release.empty()) check_release(options.release);
  state_->loop.producers = locate_producers(options);
  if (!options.credentials.empty()) {
    state_->loop.credentials = load_credentials(options.credentials, Role::consumer);
  }
  state_->loop.on_health = std::move(options.on_health);
  state_->loop.on_trouble = std::move(options.on_trouble);
  if (options.grace && *options.grace > limits::duration) options.grace.reset();
  state_->core = {.name = options.name.empty() ? this_host_name() : options.name,
                  .slots = options.slots,
                  .grace = options.grace,
                  .addresses = state_->loop.producers.size(),
                  .release = options.release};
  state_->handle_signals = options.handle_signals;
}

Consumer::~Consumer() = default;

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void Consumer::handle(std::string queue, HandlerFunction function) {
  state_->add(queue, std::move(function));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void Consumer::handle(std::string queue, HandlerCommand command) {
  const bool persistent = command.persistent;
  const std::size_t per_process = command.per_process;
  state_->add(queue, consumer::Program{std::move(command)});
  if (persistent) {
    state_->per_process.push_back(per_process);
  } else {
    state_->has_commands = true;
  }
}

int Consumer::run() {
  if (state_->recipes.empty()) throw UsageError("no queue has a handler: call handle() first");
  consumer::CoreOptions core = state_->core;
  core.session = SessionId{random_id()};
  if (core.slots == 0) core.slots = state_->default_slots();

  std::optional<Signals> signals;
  if (state_->handle_signals) signals.emplace(drain_signals());

  std::unique_ptr<consumer::Guardian> guardian;
  std::span<consumer::Guardian::Entry> command_entries;
  if (const std::size_t processes = state_->processes(core.slots); processes > 0) {
    secure_descriptors(core.slots, [&](std::size_t slots) { return state_->processes(slots); });
    guardian = std::make_unique<consumer::Guardian>(processes);
    if (state_->has_commands) command_entries = guardian->reserve(core.slots);
  }
  consumer::Pool pool{core,
                      [&](const consumer::Post& post) {
                        return state_->make_handler(post, guardian.get(), command_entries);
                      },
                      guardian.get()};
  log().info("{} serves {} with {} slot{}", printable(core.name),
             consumer::name_queues(core.queues), core.slots, core.slots == 1 ? "" : "s");

  consumer::Loop loop{state_->loop, pool, state_->drain_request, signals ? &*signals : nullptr,
                      guardian.get()};
  const consumer::Actions last = loop.run();
  log_drain_outcome(*last.exit_code);
  if (!pool.close(last.patience)) {
    log().error("a handler ignored the request to stop: ending the process");
    log().flush();
    std::fflush(stdout);
    std::_Exit(*last.exit_code);
  }
  return *last.exit_code;
}

void Consumer::drain() {
  state_->drain_request.made = true;
  state_->drain_request.wakeup.notify();
}

}  // namespace drainq
