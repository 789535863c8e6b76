#include "drainq/consumer.h"

#include <sched.h>
#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <utility>
#include <variant>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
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
        "leaving without the producer's acknowledgement: jobs whose results it lacks will run "
        "again");
  }
}

}  // namespace

struct Consumer::State {
  using Recipe = std::variant<HandlerFunction, consumer::Program>;

  void add(std::string queue, Recipe recipe) {
    check_name("queue", queue);
    if (std::ranges::count(core.queues, queue) > 0) {
      throw UsageError(fmt::format("the queue {} has a handler already", queue));
    }
    if (core.queues.size() == limits::queues_per_consumer) {
      throw UsageError(
          fmt::format("a consumer serves at most {} queues", limits::queues_per_consumer));
    }
    core.queues.push_back(std::move(queue));
    recipes.push_back(std::move(recipe));
  }

  std::unique_ptr<consumer::Handler> make_handler(consumer::Post post,
                                                  consumer::Guardian* guardian) const {
    const Recipe& recipe = recipes[post.queue];
    if (const auto* function = std::get_if<HandlerFunction>(&recipe)) {
      return std::make_unique<consumer::FunctionHandler>(std::move(post), *function);
    }
    const auto& program = std::get<consumer::Program>(recipe);
    if (program.command.persistent) {
      return std::make_unique<consumer::PersistentHandler>(std::move(post), program, *guardian);
    }
    return std::make_unique<consumer::CommandHandler>(std::move(post), program, *guardian);
  }

  consumer::CoreOptions core;
  consumer::LoopOptions loop;
  bool handle_signals = true;
  std::vector<Recipe> recipes;  // One for each of the core's queues.
  std::size_t commands = 0;
  bool any_persistent = false;
  consumer::DrainRequest drain_request;
};

Consumer::Consumer(ConsumerOptions options) : state_(std::make_unique<State>()) {
  if (options.slots > limits::slots) {
    throw UsageError(fmt::format("a consumer has at most {} slots", limits::slots));
  }
  if (options.name.size() > limits::name_bytes) {
    throw UsageError(fmt::format("a consumer's name has at most {} bytes", limits::name_bytes));
  }
  state_->loop.producers = locate_producers(options);
  if (!options.credentials.empty()) {
    state_->loop.credentials = load_credentials(options.credentials, Role::consumer);
  }
  state_->loop.on_health = std::move(options.on_health);
  if (options.grace && *options.grace > limits::duration) options.grace.reset();
  state_->core = {.name = options.name.empty() ? this_host_name() : options.name,
                  .slots = options.slots,
                  .grace = options.grace,
                  .addresses = state_->loop.producers.size()};
  state_->handle_signals = options.handle_signals;
}

Consumer::~Consumer() = default;

void Consumer::handle(std::string queue, HandlerFunction function) {
  state_->add(std::move(queue), std::move(function));
}

void Consumer::handle(std::string queue, HandlerCommand command) {
  const bool persistent = command.persistent;
  state_->add(std::move(queue), consumer::Program{std::move(command)});
  ++state_->commands;
  state_->any_persistent = state_->any_persistent || persistent;
}

int Consumer::run() {
  if (state_->recipes.empty()) throw UsageError("no queue has a handler: call handle() first");
  consumer::CoreOptions core = state_->core;
  core.session = SessionId{random_id()};
  if (core.slots == 0) core.slots = state_->any_persistent ? 1 : usable_cpus();

  std::optional<Signals> signals;
  if (state_->handle_signals) signals.emplace(std::initializer_list<int>{SIGTERM, SIGINT});

  std::unique_ptr<consumer::Guardian> guardian;
  if (const std::size_t processes = core.slots * state_->commands; processes > 0) {
    // Handlers inherit the limit and some dislike a high one, so it is raised only when needed.
    constexpr std::size_t processes_within_usual_limit = 64;
    if (processes > processes_within_usual_limit) raise_descriptor_limit();
    guardian = std::make_unique<consumer::Guardian>(processes);
  }
  consumer::Pool pool{core, [&](consumer::Post post) {
                        return state_->make_handler(std::move(post), guardian.get());
                      }};
  log().info("{} serves {} with {} slot{}", printable(core.name), fmt::join(core.queues, ", "),
             core.slots, core.slots == 1 ? "" : "s");

  consumer::Loop loop{state_->loop, pool, state_->drain_request, signals ? &*signals : nullptr,
                      guardian.get()};
  const consumer::Actions last = loop.run();
  log_drain_outcome(*last.exit_code);
  if (!pool.close(last.patience)) {
    log().error("a handler ignored the request to stop: ending the process");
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
