#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/exit_code.h"
#include "common/log.h"
#include "common/os/allocator.h"
#include "common/os/files.h"
#include "common/text/text.h"
#include "common/typed.h"
#include "consumer/cli/config.h"
#include "consumer/cli/health.h"
#include "drainq/consumer.h"

namespace drainq::consumer {
namespace {

constexpr const char* consumer_examples = R"(Examples:
  drainq-consumer thumbs -j 4 -- ./thumbnail.sh {}     the payload as an argument
  drainq-consumer pack -- gzip                         the payload on stdin
  drainq-consumer embed --persistent -- python3 e.py   one long-lived process for each slot
  drainq-consumer a,b --persistent --channel --per-process 100 -- node w.js   many jobs in each
  drainq-consumer --config consumer.toml               several queues on one pool

A command's stdout is the job's output. Exit status 0 succeeds, 65 fails the job for good, and
any other fails this attempt. SIGTERM or Ctrl-C drains; a second Ctrl-C ends the grace.

Exit codes: 0 drained, 2 bad usage, 3 left without the producer's acknowledgement,
4 the grace ran out. --health exits with 0 or 1.)";

// What the command line and the environment say. Empty means not given, except for a number.
struct Arguments {
  std::string queue;
  std::vector<std::string> command;
  std::map<const Option*, std::string> values;
  std::string config;
  bool inherit_descriptors = false;
  bool health = false;
};

std::string flag_of(const Option& option) {
  std::string flag = "--" + std::string{option.key};
  std::ranges::replace(flag, '_', '-');
  return flag;
}

// With --config. The limits of processes may still be given, for all persistent handlers.
bool belongs_in_the_file(const Option& option) {
  return option.field.of_queue && option.key != "max_jobs" && option.key != "max_memory";
}

void declare_options(CLI::App& app, Arguments& given) {
  app.add_option("QUEUE", given.queue,
                 "The queue to serve, or several with commas; COMMAND follows --")
      ->type_name("");
  for (const Option& option : all_options) {
    if (option.help.empty()) continue;
    const std::string names = (option.key == "slots" ? "-j," : "") + flag_of(option);
    const auto note = [&](const std::string& text) {
      if (!text.empty() || option.kind == Option::Kind::number) given.values[&option] = text;
    };
    std::string in_capitals = "DRAINQ_" + std::string{option.key};
    for (char& letter : in_capitals) letter = static_cast<char>(std::toupper(letter));
    CLI::Option* const added = option.kind == Option::Kind::yes_no
                                   ? app.add_flag_callback(names, [note] { note("true"); })
                                   : app.add_option_function<std::string>(names, note)
                                         ->type_name(std::string{option.value_name});
    added->description(std::string{option.help})->envname(in_capitals);
  }
  app.add_option("--config", given.config, "Read queues and options from a TOML file")
      ->type_name("FILE")
      ->envname("DRAINQ_CONFIG");
  app.add_flag("--inherit-descriptors", given.inherit_descriptors,
               "Let handlers inherit this program's open files, such as /dev/fd/63");
  app.add_flag("--health", given.health, "Check the consumers that run here, and exit");
  app.set_version_flag("--version", "drainq-consumer " DRAINQ_VERSION);
  app.footer(consumer_examples);
  app.allow_extras();
}

// Of two options that exclude each other, one that was typed outranks the other's variable.
void drop_outranked_variables(Arguments& given, const std::vector<std::string>& arguments) {
  const auto typed = [&](std::string_view flag) { return was_typed(arguments, flag); };
  std::erase_if(given.values, [&](const auto& value) {
    const Option& option = *value.first;
    // The probe shares its variables with a consumer whose own options may have outranked them.
    const bool has_rival = given.health || (option.key == "echo" && !given.command.empty()) ||
                           (typed("--config") && belongs_in_the_file(option));
    return has_rival && !typed(flag_of(option));
  });
  if (!typed("--config") && (!given.queue.empty() || !given.command.empty() || typed("--echo"))) {
    given.config.clear();
  }
}

// Sets the consumer's options in `config`, and returns those of the queue.
QueueConfig apply_options(const Arguments& given, Config& config) {
  QueueConfig queue{.name = given.queue};
  queue.arguments = given.command;
  for (const auto& value : given.values) {
    const Option& option = *value.first;
    with_prefix(flag_of(option), [&] { option.field.set(config, queue, value.second); });
  }
  return queue;
}

QueueConfig completed(QueueConfig queue) {
  // Inside a handler, DRAINQ_QUEUE describes that handler's job, and is no option of ours.
  if (queue.name.empty() && std::getenv("DRAINQ_JOB_ID") == nullptr) {
    queue.name = variable("DRAINQ_QUEUE");
  }
  if (queue.name.empty()) {
    throw UsageError(
        "name a queue and a handler: drainq-consumer QUEUE -- COMMAND... (see --help)");
  }
  if (queue.echo != queue.arguments.empty()) {
    throw UsageError(queue.echo ? "give either --echo or a COMMAND, not both"
                                : "no handler: add -- COMMAND..., or --echo");
  }
  return queue;
}

// To be called before this process opens any for good.
std::vector<int> inherited_descriptors() {
  std::vector<int> found;
  for (const auto& link : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    const int fd = std::stoi(link.path().filename());
    if (fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) == 0) found.push_back(fd);
  }
  return found;
}

void set_process_limits(const QueueConfig& given, Config& config) {
  bool has_effect = given.max_jobs == 0 && given.max_memory == 0;
  for (QueueConfig& queue : config.queues) {
    if (queue.echo || !queue.persistent) continue;
    has_effect = true;
    if (given.max_jobs != 0) queue.max_jobs = given.max_jobs;
    if (given.max_memory != 0) queue.max_memory = given.max_memory;
  }
  if (has_effect) return;
  throw UsageError("--max-jobs and --max-memory are for a handler that is --persistent");
}

// The command line outranks the environment, which outranks the file.
Config resolve(const Arguments& given) {
  const bool has_file = !given.config.empty();
  const auto is_misplaced = [](const auto& value) { return belongs_in_the_file(*value.first); };
  if (has_file && (!given.queue.empty() || !given.command.empty() ||
                   std::ranges::any_of(given.values, is_misplaced))) {
    throw UsageError("with --config, the queues and their handlers' options belong in the file");
  }
  Config config = has_file ? load_config(given.config) : Config{};
  const QueueConfig queue = apply_options(given, config);
  if (!has_file) config.queues.push_back(completed(queue));
  set_process_limits(queue, config);
  if (given.inherit_descriptors) {
    const std::vector<int> descriptors = inherited_descriptors();
    for (QueueConfig& each : config.queues) each.descriptors = descriptors;
  }
  return config;
}

// run() lets them in. Just before it they would kill us, and just after it spoil the exit code.
void hold_back_stop_signals() {
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGTERM);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGHUP);
  ::pthread_sigmask(SIG_BLOCK, &stops, nullptr);
}

int consume(Config config) {
  hold_back_stop_signals();
  configure_log(config.log_level, config.log_format);
  HealthFile health{config.connect, config.name};
  config.on_health = [&](bool healthy) { health.update(healthy); };
  config.on_trouble = [&](std::string_view trouble) { health.set_trouble(trouble); };
  Consumer consumer{config};
  for (const QueueConfig& queue : config.queues) {
    const auto add = [&] {
      if (!queue.echo) return consumer.handle(queue.name, queue);
      consumer.handle(queue.name, [](std::string payload, JobContext&) { return payload; });
    };
    queue.origin.empty() ? add() : with_prefix(queue.origin, add);
  }
  return consumer.run();
}

int probe_health(const Arguments& given) {
  Config wanted;
  wanted.connect.clear();
  apply_options(given, wanted);
  const auto problem = find_health_problem(wanted.connect, wanted.name);
  std::puts(problem ? ("unhealthy: " + *problem).c_str() : "healthy");
  return problem ? EXIT_FAILURE : EXIT_SUCCESS;
}

int run_program(int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view{"--"});
  Arguments given;
  if (dashes != end) given.command.assign(dashes + 1, end);

  CLI::App app{"Takes jobs from a drainq producer and runs a handler for each.", "drainq-consumer"};
  declare_options(app, given);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(printable(error.what()) + " (see --help)");
  }
  if (const auto extras = app.remaining(); !extras.empty()) {
    throw UsageError(
        fmt::format("unexpected '{}': {}", printable(extras.front()),
                    extras.front().starts_with('-')
                        ? "see --help for the options"
                        : "put -- before COMMAND; separate several queues with commas"));
  }
  drop_outranked_variables(given, {argv + 1, dashes});
  return given.health ? probe_health(given) : consume(resolve(given));
}

// Undoes what a parent may have left us that would break the handlers' pipes or exit statuses.
void normalize_process() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

}  // namespace
}  // namespace drainq::consumer

int main(int argc, char** argv) {
  drainq::tune_allocator();
  try {
    drainq::consumer::normalize_process();
    return drainq::consumer::run_program(argc, argv);
  } catch (const drainq::UsageError& error) {
    std::fprintf(stderr, "drainq-consumer: %s\n", error.what());
    return drainq::exit_code::usage;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "drainq-consumer: %s\n", error.what());
    return drainq::exit_code::unavailable;
  }
}
