#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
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

// What the command line and the environment say. Empty means not given.
struct Arguments {
  std::string queue;
  HandlerCommand command;
  bool echo = false;
  std::string config;
  bool health = false;
  bool inherit_descriptors = false;
  ConsumerOptions options{.connect = ""};
  std::string credentials;
  std::string grace;
  std::string start_timeout;
  std::string max_jobs;
  std::string max_memory;
  std::string log_level;
  std::string log_format;
};

// CLI11 would read 010 as octal.
std::string without_leading_zeros(const std::string& given) {
  std::string_view number = trim(given);
  if (number.starts_with('+')) number.remove_prefix(1);
  while (number.size() > 1 && number[0] == '0' && number[1] >= '0' && number[1] <= '9') {
    number.remove_prefix(1);
  }
  return std::string{number};
}

void declare_options(CLI::App& app, Arguments& given) {
  const auto text = [&](const char* name, std::string& value, const char* type,
                        const char* variable, const char* help) {
    app.add_option(name, value, help)->type_name(type)->envname(variable);
  };
  const auto count = [&](const char* name, unsigned& value, const char* variable,
                         const char* help) {
    app.add_option(name, value, help)
        ->type_name("N")
        ->transform(without_leading_zeros)
        ->check(CLI::Range(1U, limits::slots).description(""))
        ->envname(variable);
  };

  app.add_option("QUEUE", given.queue,
                 "The queue to serve, or several with commas; COMMAND follows --")
      ->type_name("");
  count("-j,--slots", given.options.slots, "DRAINQ_SLOTS",
        "Jobs at a time [the usable CPUs; with --persistent, what one process takes]");
  text("--grace", given.grace, "DURATION", "DRAINQ_GRACE",
       "How long running jobs may go on in a drain, or inf [25s]");
  text("--name", given.options.name, "NAME", "DRAINQ_NAME", "A label for status [the host's name]");
  text("--release", given.options.release, "LABEL", "DRAINQ_RELEASE",
       "A label for the code; a new one gets few jobs until it is proven");
  app.add_flag("--persistent", given.command.persistent,
               "Keep COMMAND running, and speak JSON lines with it")
      ->envname("DRAINQ_PERSISTENT");
  app.add_flag("--channel", given.command.channel,
               "Speak on the socket in DRAINQ_FD, not on its stdin and stdout")
      ->envname("DRAINQ_CHANNEL");
  count("--per-process", given.command.per_process, "DRAINQ_PER_PROCESS",
        "Give each persistent process up to N jobs at a time");
  text("--start-timeout", given.start_timeout, "DURATION", "DRAINQ_START_TIMEOUT",
       "How long a persistent handler may take to be ready [5m]");
  text("--max-jobs", given.max_jobs, "N", "DRAINQ_MAX_JOBS",
       "Replace a persistent process after so many jobs");
  text("--max-memory", given.max_memory, "SIZE", "DRAINQ_MAX_MEMORY",
       "Replace a persistent process that has more resident memory, as in 2GiB");
  app.add_flag("--literal-braces", given.command.literal_braces,
               "Allow {} inside a longer argument, as plain text")
      ->envname("DRAINQ_LITERAL_BRACES");
  app.add_flag("--inherit-descriptors", given.inherit_descriptors,
               "Let handlers inherit this program's open files, such as /dev/fd/63");
  app.add_flag("--echo", given.echo, "Return each payload, in place of a COMMAND")
      ->envname("DRAINQ_ECHO");
  text("--config", given.config, "FILE", "DRAINQ_CONFIG",
       "Read queues and options from a TOML file");
  text("--connect", given.options.connect, "HOST:PORT", "DRAINQ_CONNECT",
       "The producer; several, with commas, for standbys [127.0.0.1:7750]");
  text("--jobs-address", given.options.jobs_address, "HOST:PORT", "DRAINQ_JOBS_ADDRESS",
       "In place of PORT+1, behind a port mapping");
  text("--results-address", given.options.results_address, "HOST:PORT", "DRAINQ_RESULTS_ADDRESS",
       "In place of PORT+2");
  text("--credentials", given.credentials, "FILE", "DRAINQ_CREDENTIALS",
       "consumer.key from `drainq keygen`");
  text("--log-level", given.log_level, "LEVEL", "DRAINQ_LOG_LEVEL",
       "trace, debug, info, warn, error or off [info]");
  text("--log-format", given.log_format, "FORMAT", "DRAINQ_LOG_FORMAT", "text or json [text]");
  app.add_flag("--health", given.health, "Check the consumers that run here, and exit");
  app.set_version_flag("--version", "drainq-consumer " DRAINQ_VERSION);
  app.footer(consumer_examples);
  app.allow_extras();
}

// Of two options that exclude each other, one that was typed outranks the other's variable.
void drop_outranked_variables(Arguments& given, const std::vector<std::string>& arguments) {
  const auto typed = [&](std::string_view option) { return was_typed(arguments, option); };
  // The probe shares its variables with a consumer whose own options may have outranked them.
  if (given.health && !typed("--connect")) given.options.connect.clear();
  if (given.health && !typed("--name")) given.options.name.clear();
  const bool has_command = !given.command.arguments.empty();
  if (!typed("--echo") && (has_command || typed("--config"))) given.echo = false;
  if (typed("--config")) {
    if (!typed("--persistent")) given.command.persistent = false;
    if (!typed("--channel")) given.command.channel = false;
    if (!typed("--per-process")) given.command.per_process = 0;
    if (!typed("--literal-braces")) given.command.literal_braces = false;
    if (!typed("--start-timeout")) given.start_timeout.clear();
  } else if (!given.queue.empty() || has_command || typed("--echo")) {
    given.config.clear();
  }
}

template <class Parse>
auto parse_option(std::string_view option, const std::string& text, Parse parse) {
  try {
    return parse(text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", option, error.what()));
  }
}

QueueConfig queue_from(Arguments given) {
  // Inside a handler, DRAINQ_QUEUE describes that handler's job, and is no option of ours.
  const char* inherited = std::getenv("DRAINQ_QUEUE");
  if (given.queue.empty() && inherited != nullptr && std::getenv("DRAINQ_JOB_ID") == nullptr) {
    given.queue = inherited;
  }
  if (given.queue.empty()) {
    throw UsageError(
        "name a queue and a handler: drainq-consumer QUEUE -- COMMAND... (see --help)");
  }
  if (given.echo != given.command.arguments.empty()) {
    throw UsageError(given.echo ? "give either --echo or a COMMAND, not both"
                                : "no handler: add -- COMMAND..., or --echo");
  }
  if (given.echo) return {.name = given.queue};
  if (!given.start_timeout.empty()) {
    given.command.start_timeout =
        parse_option("--start-timeout", given.start_timeout, parse_duration);
  }
  return {.name = given.queue, .command = given.command};
}

// To be called before this process opens any for good.
std::vector<int> inherited_descriptors() {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    const int fd = std::stoi(entry.path().filename());
    if (fd > STDERR_FILENO) found.push_back(fd);
  }
  std::erase_if(found, [](int fd) { return ::fcntl(fd, F_GETFD) != 0; });
  return found;
}

void set_process_limits(const Arguments& given, Config& config) {
  if (given.max_jobs.empty() && given.max_memory.empty()) return;
  bool has_effect = false;
  for (QueueConfig& queue : config.queues) {
    if (!queue.command || !queue.command->persistent) continue;
    has_effect = true;
    if (!given.max_jobs.empty()) {
      queue.command->max_jobs = parse_option("--max-jobs", given.max_jobs, parse_job_count);
    }
    if (!given.max_memory.empty()) {
      queue.command->max_memory = parse_option("--max-memory", given.max_memory, parse_size);
    }
  }
  if (has_effect) return;
  throw UsageError("--max-jobs and --max-memory are for a handler that is --persistent");
}

// The command line outranks the environment, which outranks the file.
Config resolve(const Arguments& given) {
  Config config;
  if (given.config.empty()) {
    config.queues.push_back(queue_from(given));
  } else if (!given.queue.empty() || !given.command.arguments.empty() || given.echo ||
             given.command.persistent || given.command.channel || given.command.per_process != 0 ||
             given.command.literal_braces || !given.start_timeout.empty()) {
    throw UsageError("with --config, the queues and their handlers' options belong in the file");
  } else {
    config = load_config(given.config);
  }
  set_process_limits(given, config);
  if (given.inherit_descriptors) {
    const std::vector<int> descriptors = inherited_descriptors();
    for (QueueConfig& queue : config.queues) {
      if (queue.command) queue.command->descriptors = descriptors;
    }
  }
  const auto prefer = [](auto& setting, const std::string& value) {
    if (!value.empty()) setting = value;
  };
  ConsumerOptions& options = config.options;
  prefer(options.connect, given.options.connect);
  prefer(options.jobs_address, given.options.jobs_address);
  prefer(options.results_address, given.options.results_address);
  prefer(options.credentials, given.credentials);
  prefer(options.name, given.options.name);
  prefer(options.release, given.options.release);
  prefer(config.log_level, given.log_level);
  prefer(config.log_format, given.log_format);
  if (given.options.slots != 0) options.slots = given.options.slots;
  if (!given.grace.empty()) options.grace = parse_option("--grace", given.grace, parse_grace);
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
  HealthFile health{config.options.connect, config.options.name};
  config.options.on_health = [&](bool healthy) { health.update(healthy); };
  config.options.on_trouble = [&](std::string_view trouble) { health.set_trouble(trouble); };
  Consumer consumer{config.options};
  for (const QueueConfig& queue : config.queues) {
    try {
      if (queue.command) {
        consumer.handle(queue.name, *queue.command);
      } else {
        consumer.handle(queue.name, [](std::string payload, JobContext&) { return payload; });
      }
    } catch (const UsageError& error) {
      if (queue.origin.empty()) throw;
      throw UsageError(fmt::format("{}: {}", queue.origin, error.what()));
    }
  }
  return consumer.run();
}

int probe_health(const Arguments& given) {
  const auto problem = find_health_problem(given.options.connect, given.options.name);
  std::puts(problem ? ("unhealthy: " + *problem).c_str() : "healthy");
  return problem ? EXIT_FAILURE : EXIT_SUCCESS;
}

int run_program(int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view{"--"});
  Arguments given;
  if (dashes != end) given.command.arguments.assign(dashes + 1, end);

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
