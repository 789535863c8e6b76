#include "drainq/consumer.h"

#include <sched.h>
#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>
#include <sys/resource.h>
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
#include "common/text/text.h"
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
void secure_descriptors(std::size_t slots, std::size_t per_slot) {
  constexpr std::size_t own = 48;  // For the sockets and the rest of the process.
  const std::size_t needed = own + (slots * per_slot);
  // Handlers inherit the limit and some dislike a high one, so it is raised only when it is tight.
  if (needed > descriptor_limit() / 2) raise_descriptor_limit();
  const std::size_t limit = descriptor_limit();
  if (needed <= limit) return;
  const std::size_t most = (limit - std::min(limit, own)) / per_slot;
  throw UsageError(
      fmt::format("-j {} needs {} open files, but the limit is {}: raise it (ulimit -n){}", slots,
                  needed, limit, most > 0 ? fmt::format(", or use at most -j {}", most) : ""));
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
  std::size_t persistent = 0;  // Of the commands.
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
  if (persistent) ++state_->persistent;
}

int Consumer::run() {
  if (state_->recipes.empty()) throw UsageError("no queue has a handler: call handle() first");
  consumer::CoreOptions core = state_->core;
  core.session = SessionId{random_id()};
  if (core.slots == 0) core.slots = state_->persistent > 0 ? 1 : usable_cpus();

  std::optional<Signals> signals;
  if (state_->handle_signals) signals.emplace(std::initializer_list<int>{SIGTERM, SIGINT});

  std::unique_ptr<consumer::Guardian> guardian;
  if (const std::size_t processes = core.slots * state_->commands; processes > 0) {
    // Each persistent handler has a process for every slot, and the other commands share one.
    const std::size_t shared = state_->commands > state_->persistent ? 1 : 0;
    secure_descriptors(core.slots, (state_->persistent + shared) * consumer::Child::descriptors);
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
