#include "drainq/consumer.h"

#include <spdlog/fmt/fmt.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "consumer/handlers/child.h"
#include "consumer/pool/loop.h"
#include "consumer/pool/plan.h"

namespace drainq {
namespace {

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
  void add(std::string_view queues, consumer::HandlerDefinition definition, std::size_t own_slots) {
    const std::vector<std::string> added = parse_queue_list(queues);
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
    if (own_slots != 0) plans.emplace_back().slots = own_slots;
    (own_slots != 0 ? plans.back() : plans.front()).add(added, std::move(definition));
  }

  // Null if no handler is a program.
  [[nodiscard]] std::unique_ptr<consumer::CleanupProcess> make_cleanup() const {
    const auto processes = [&](std::size_t first_slots) {
      std::size_t count = plans.front().processes(first_slots);
      for (std::size_t i = 1; i < plans.size(); ++i) count += plans[i].processes(plans[i].slots);
      return count;
    };
    const std::size_t slots = plans.front().slots;
    if (processes(slots) == 0) return nullptr;
    secure_descriptors(slots, processes);
    return std::make_unique<consumer::CleanupProcess>(
        processes(slots), std::ranges::any_of(plans, &consumer::PoolPlan::forks));
  }

  consumer::LoopGroup loops;
  std::set<std::string> served;
  std::vector<consumer::PoolPlan> plans{1};  // The first has the slots that handlers share.
};

Consumer::Consumer(ConsumerOptions options) : state_(std::make_unique<State>()) {
  if (options.slots > limits::slots) {
    throw UsageError(fmt::format("a consumer has at most {} slots", limits::slots));
  }
  if (options.name.size() > limits::name_bytes) {
    throw UsageError(fmt::format("a consumer's name has at most {} bytes", limits::name_bytes));
  }
  if (!options.release.empty()) check_release(options.release);
  state_->loops.producers = locate_producers(options);
  if (!options.credentials.empty()) {
    state_->loops.credentials = load_credentials(options.credentials, Role::consumer);
  }
  if (options.grace && *options.grace > limits::duration) options.grace.reset();
  if (options.name.empty()) options.name = this_host_name();
  state_->plans.front().slots = options.slots;
  state_->loops.options = std::move(options);
}

Consumer::~Consumer() = default;

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void Consumer::handle(std::string queue, HandlerFunction function) {
  state_->add(queue, std::move(function), 0);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void Consumer::handle(std::string queue, HandlerCommand command) {
  const std::size_t own_slots = command.slots;
  consumer::Program program{std::move(command)};
  // For a job's children. With sockets at other addresses, that of the clients is not known.
  if (const ConsumerOptions& options = state_->loops.options; options.jobs_address.empty()) {
    program.environment.push_back("DRAINQ_PRODUCER=" + options.connect);
  }
  state_->add(queue, std::move(program), own_slots);
}

int Consumer::run() {
  std::vector<consumer::PoolPlan>& plans = state_->plans;
  if (state_->served.empty()) throw UsageError("no queue has a handler: call handle() first");
  if (plans.front().queues.empty()) plans.erase(plans.begin());
  if (plans.front().slots == 0) plans.front().slots = plans.front().default_slots();

  const ConsumerOptions& options = state_->loops.options;
  std::optional<Signals> signals;
  if (options.handle_signals) signals.emplace(drain_signals());
  const std::unique_ptr<consumer::CleanupProcess> cleanup = state_->make_cleanup();

  std::deque<consumer::Pool> pools;
  consumer::CoreOptions core{.name = options.name,
                             .grace = options.grace,
                             .addresses = state_->loops.producers.size(),
                             .release = options.release};
  for (const consumer::PoolPlan& plan : plans) {
    core.session = SessionId{random_id()};
    core.queues = plan.queues;
    core.handlers = plan.handlers;
    core.slots = plan.slots;
    pools.emplace_back(core, plan.handler_maker(cleanup.get()), cleanup.get());
    log().info("{} serves {} with {}", printable(core.name), consumer::name_queues(core.queues),
               count_of(core.slots, "slot"));
    if (pools.size() == 1) core.part_of = core.session;
  }

  const consumer::Actions last =
      run_loops(state_->loops, pools, signals ? &*signals : nullptr, cleanup.get());
  log_drain_outcome(*last.exit_code);
  bool closed = true;
  for (consumer::Pool& pool : pools) closed = pool.close(last.max_wait) && closed;
  if (!closed) {
    log().error("a handler ignored the request to stop: ending the process");
    log().flush();
    std::fflush(stdout);
    std::_Exit(*last.exit_code);
  }
  return *last.exit_code;
}

void Consumer::drain() { state_->loops.drain.raise(); }

}  // namespace drainq
