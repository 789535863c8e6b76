// The start of `drainq`: reads the arguments as the commands declare them, and runs the one named.
#include <absl/strings/ascii.h>
#include <drainq/error.h>
#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>
#include <string_view>
#include <utility>

#include "common/exit_code.h"
#include "common/os/allocator.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/wording.h"

// In the order of the help. Each has a function NAME_command(), in a file of its own choosing.
// clang-format off
#define DRAINQ_COMMANDS(each)                                                                   \
  each(run) each(parallel) each(serve) each(submit) each(results) each(status) each(show)       \
  each(logs) each(failures) each(list) each(retry) each(cancel) each(delete) each(pause)        \
  each(resume) each(limit) each(release) each(schedule) each(drain) each(outbox) each(backup)   \
  each(step) each(signal) each(migrate) each(keygen)
// clang-format on
#define DRAINQ_DECLARE(name) Command name##_command();
#define DRAINQ_MAKE(name) name##_command(),

namespace drainq::cli {

DRAINQ_COMMANDS(DRAINQ_DECLARE)

namespace {

using Words = std::vector<std::string>;

// CLI11 gives "[a,b]", "{}", "++", "%%" and "" meanings of its own, but any of them may be a
// payload or a key. A NUL at the end hides them from it, and no real argument has one.
std::string shield(std::string argument) {
  if (argument.empty() || argument.starts_with('[') || argument == "{}" || argument == "++" ||
      argument == "%%") {
    argument += '\0';
  }
  return argument;
}

std::string unshield(const std::string& argument) {
  return argument.substr(0, argument.find('\0'));
}

void set_flag(const Flag& flag, const std::string& value) {
  try {
    flag.set(value);
  } catch (const UsageError& error) {
    const auto name = flag.names.substr(0, flag.names.find(','));
    // Job options come with the name that a job record gives them.
    std::string_view cause = error.what();
    auto field = name.substr(name.find_first_not_of('-')) + ": ";
    std::ranges::replace(field, '-', '_');
    if (cause.starts_with(field)) cause.remove_prefix(field.size());
    throw UsageError(fmt::format("{}: {}", name, cause));
  }
}

void declare(CLI::App& app, const Flag& flag) {
  const auto set_each = [flag](const CLI::results_t& values) {
    for (const auto& each : values) set_flag(flag, unshield(each));
    return true;
  };
  const auto set_once = [flag] { set_flag(flag, {}); };
  auto* const option =
      flag.names.starts_with('-') && flag.value.empty()
          ? app.add_flag_callback(flag.names, set_once, flag.help)
          : app.add_option(flag.names, CLI::callback_t{set_each}, flag.help)->type_name(flag.value);
  option->required(flag.required);
  if (!flag.group.empty()) option->group(flag.group);
  if (flag.repeated) option->expected(-1)->take_all()->allow_extra_args();
  if (flag.again) option->take_all();
  if (!flag.needs.empty()) option->needs(flag.needs);
  for (const auto& other : flag.excludes) option->excludes(other);
  if (flag.from_environment) {
    std::string variable = "DRAINQ_" + absl::AsciiStrToUpper(option->get_lnames().front());
    std::ranges::replace(variable, '-', '_');
    option->envname(variable);
  }
}

void declare_connection(CLI::App& app, Invocation& invocation) {
  const auto* const group = "Connection and output";
  declare(app, {"--connect", "HOST:PORT",
                "The producer, or several with commas [DRAINQ_CONNECT, 127.0.0.1:7750]",
                into(invocation.connect), group});
  declare(app, {"--credentials", "FILE", "The key file [DRAINQ_CREDENTIALS]",
                into(invocation.credentials), group});
  declare(app, {"--connect-timeout", "DURATION",
                "How long to wait for an absent producer [DRAINQ_CONNECT_TIMEOUT, 30s]",
                into(invocation.connect_timeout), group});
  declare(app, {"--json", "", "Print one JSON object a line", into(invocation.json), group});
}

void declare(CLI::App& app, const Command& command, Invocation& invocation) {
  std::string footer = "\nExamples:";
  for (const auto& example : command.examples) footer += "\n  " + example;
  auto& own = *app.add_subcommand(command.name, command.summary)->footer(footer);
  if (command.connects) declare_connection(own, invocation);
  for (const auto& flag : command.flags) declare(own, flag);
}

// Where the flags of `command` end, in arguments that begin with its name.
Words::iterator end_of_flags(const CLI::App& command, Words& arguments) {
  const auto takes_value = [&](const std::string& name) {
    const auto* const option = command.get_option_no_throw(name);
    if (option != nullptr) return option->get_items_expected_max() > 0;
    throw UsageError(fmt::format("{} is not an option here. See `drainq {} --help`", preview(name),
                                 command.get_name()));
  };
  auto word = arguments.begin() + 1;
  for (; word != arguments.end() && word->starts_with('-') && *word != "--"; ++word) {
    bool value_follows = false;
    if (word->starts_with("--")) {
      const auto name = word->substr(0, word->find('='));
      value_follows = takes_value(name) && name == *word;
    } else {
      std::size_t letter = 1;
      while (letter < word->size() && !takes_value({'-', (*word)[letter]})) ++letter;
      value_follows = letter + 1 == word->size();
    }
    if (value_follows && word + 1 != arguments.end()) ++word;
  }
  return word;
}

// Takes off the arguments that are a COMMAND or payloads, and none of CLI11's business.
Words take_rest(const CLI::App& app, const Command& command, Words& arguments) {
  if (command.rest == Command::Rest::nowhere) return {};
  if (command.rest == Command::Rest::after_flags && arguments.front() != command.name) {
    throw UsageError(fmt::format("the options of `{}` go after its name", command.name));
  }
  const auto end = command.rest == Command::Rest::after_dashes
                       ? std::ranges::find(arguments, "--")
                       : end_of_flags(*app.get_subcommand(command.name), arguments);
  Words rest(end + (end != arguments.end() && *end == "--" ? 1 : 0), arguments.end());
  arguments.erase(end, arguments.end());
  return rest;
}

void refuse_unknown_command(const CLI::App& app) {
  if (const auto strays = app.remaining(); !strays.empty() && !strays.front().starts_with('-')) {
    const auto& word = strays.front();
    throw UsageError(fmt::format("'{}' is not a command. See `drainq --help`",
                                 printable(unshield(word), word.find("://"))));
  }
}

int parse_and_run(CLI::App& app, const std::vector<Command>& commands, Invocation& invocation,
                  const Words& rest) {
  Words arguments;
  std::ranges::transform(invocation.typed.rbegin(), invocation.typed.rend(),
                         std::back_inserter(arguments), shield);
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    refuse_unknown_command(app);
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    refuse_unknown_command(app);
    const auto chosen = app.get_subcommands();
    const auto name = chosen.empty() ? "" : chosen.front()->get_name() + " ";
    // A misplaced URL may hold a password.
    const std::string_view cause = error.what();
    const auto shown = std::min(cause.find("://"), cause.size());
    throw UsageError(fmt::format("{}. {}See `drainq {}--help`", printable(cause, shown),
                                 name == "run " ? "COMMAND goes after --. " : "", name));
  }
  if (const auto chosen = app.get_subcommands(); !chosen.empty()) {
    const auto command = std::ranges::find(commands, chosen.front()->get_name(), &Command::name);
    for (const std::string& word : rest) command->set_rest(word);
    return command->action(invocation);
  }
  fmt::print(stderr, "{}", app.help());
  return exit_code::usage;
}

int report_failure(const std::exception& error, int code) {
  std::fprintf(stderr, "drainq: %s\n", error.what());
  return code;
}

int execute(std::vector<std::string> arguments) {
  const std::vector commands{DRAINQ_COMMANDS(DRAINQ_MAKE)};
  Invocation invocation{.typed = std::move(arguments)};
  CLI::App app{"drainq: a durable job queue whose processes can be restarted at any moment",
               "drainq"};
  app.set_version_flag("--version", "drainq " DRAINQ_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  declare_connection(app, invocation);
  app.footer(R"(
Examples:
  find . -name '*.iso' | drainq run -j 4 -- sha256sum {}

  drainq serve --data ./queue &
  drainq-consumer thumbs -j 4 -- ./thumbnail.sh {} &
  drainq submit thumbs --lines photos.txt --wait

`drainq COMMAND --help` tells more.)");

  // The name is the first word that is neither a flag nor a flag's value.
  auto word = invocation.typed.begin();
  for (; word != invocation.typed.end() && word->starts_with('-'); ++word) {
    const auto* const option = app.get_option_no_throw(*word);
    const bool takes_value = option != nullptr && option->get_items_expected_max() > 0;
    if (takes_value && word + 1 != invocation.typed.end()) ++word;
  }
  const auto named = word == invocation.typed.end()
                         ? commands.end()
                         : std::ranges::find(commands, *word, &Command::name);
  // To declare them all would slow each start, and the help lists them only if none comes first.
  const bool comes_first = named != commands.end() && word == invocation.typed.begin();
  for (const auto& command : commands) {
    if (!comes_first || &command == &*named) declare(app, command, invocation);
  }
  try {
    const Words rest = named == commands.end() ? Words{} : take_rest(app, *named, invocation.typed);
    return parse_and_run(app, commands, invocation, rest);
  } catch (const std::exception& error) {
    if (named == commands.end() || named->error_code == 0) throw;
    return report_failure(error, named->error_code);
  }
}

// Otherwise the next file to be opened would become stdin, stdout or stderr. Using them still
// fails.
void occupy_closed_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace
}  // namespace drainq::cli

int main(int argc, char** argv) {
  namespace cli = drainq::cli;
  drainq::tune_allocator();
  cli::occupy_closed_streams();
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return cli::execute({argv + 1, argv + argc});
  } catch (const drainq::UnavailableError& error) {
    return cli::report_failure(error, drainq::exit_code::unavailable);
  } catch (const drainq::Error& error) {
    return cli::report_failure(error, drainq::exit_code::usage);
  } catch (const std::exception& error) {
    return cli::report_failure(error, drainq::exit_code::unavailable);
  }
}
