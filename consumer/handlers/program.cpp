#include "consumer/handlers/program.h"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "consumer/handlers/labels.h"

namespace drainq::consumer {
namespace {

bool is_plain_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_executable_file(const std::string& path) {
  return is_plain_file(path) && ::access(path.c_str(), X_OK) == 0;
}

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (is_executable_file(name)) return name;
    throw UsageError(fmt::format("cannot run '{}': {}", printable(name),
                                 ::access(name.c_str(), F_OK) == 0
                                     ? "it is not an executable file (try chmod +x)"
                                     : "file not found"));
  }
  const char* path = std::getenv("PATH");
  std::istringstream folders{path != nullptr ? path : "/usr/local/bin:/usr/bin:/bin"};
  std::string unfit;
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string candidate = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
    if (is_executable_file(candidate)) return candidate;
    if (unfit.empty() && is_plain_file(candidate)) unfit = std::move(candidate);
  }
  if (!unfit.empty()) {
    throw UsageError(fmt::format("cannot run '{}': {} is not executable (try chmod +x)",
                                 printable(name), printable(unfit)));
  }
  std::string hint;
  if (is_executable_file(name)) {
    hint = fmt::format("; for the file in this folder, write ./{}", printable(name));
  } else if (is_plain_file(name)) {
    throw UsageError(
        fmt::format("cannot run '{0}': the file in this folder is not executable (try chmod +x, "
                    "and write ./{0})",
                    printable(name)));
  } else if (name.find(' ') != std::string::npos) {
    hint = "; no shell is involved, so give each word as an argument of its own, or use sh -c";
  }
  throw UsageError(fmt::format("cannot run '{}': not found in PATH{}", printable(name), hint));
}

void check_first_line(const std::string& line) {
  if (line.ends_with('\r')) throw UsageError("it ends in CR LF; save the file with Unix line ends");
  std::string interpreter;
  std::string argument;
  std::istringstream{line.substr(2)} >> interpreter >> argument;
  if (interpreter.starts_with('/') && !is_executable_file(interpreter)) {
    throw UsageError(fmt::format(
        "{} {}",
        is_plain_file(interpreter) ? "there is no permission to run" : "there is no program",
        printable(interpreter)));
  }
  if (interpreter.ends_with("/env") && !argument.empty() && !argument.starts_with('-')) {
    find_program(argument);
  }
}

// A script that can never start would fail every job of its queue within moments.
void check_interpreter(const std::string& path) {
  constexpr std::size_t line_bytes = 256;  // As many as Linux reads.
  std::array<char, line_bytes> start{};
  std::ifstream{path}.getline(start.data(), start.size());
  const std::string line = start.data();
  if (!line.starts_with("#!")) return;
  with_prefix(fmt::format("the #! line of '{}' is wrong", printable(path)),
              [&] { check_first_line(line); });
}

// An interpreter starts well enough without its script, and then exits as if the job had failed.
std::string find_script(const std::vector<std::string>& arguments) {
  constexpr std::array<std::string_view, 9> interpreters{"sh",   "bash", "dash", "zsh", "python",
                                                         "node", "ruby", "perl", "php"};
  std::string name = std::filesystem::path{arguments.front()}.filename();
  name.erase(name.find_last_not_of("0123456789.") + 1);
  if (std::ranges::count(interpreters, name) == 0) return {};
  const auto script = std::find_if(arguments.begin() + 1, arguments.end(),
                                   [](const std::string& word) { return !word.starts_with('-'); });
  if (script == arguments.end() || *(script - 1) == "-c" || *(script - 1) == "-m") return {};
  return *script != payload_placeholder && is_plain_file(*script) ? *script : std::string{};
}

void check_braces(const HandlerCommand& command) {
  constexpr std::array<std::string_view, 5> forms{"{}", "{.}", "{/}", "{//}", "{/.}"};
  // Only as whole arguments, for they are also part of ${1} and of patterns.
  constexpr std::array<std::string_view, 3> whole_forms{"{#}", "{%}", "{1}"};
  for (const std::string& argument : command.arguments) {
    if (command.literal_braces || argument == payload_placeholder) continue;
    if (std::ranges::count(whole_forms, argument) != 0) {
      throw UsageError(fmt::format(
          "the argument {} would not be replaced: only {{}} is, and DRAINQ_JOB_ID holds the job's "
          "number. Give --literal-braces if the braces are meant as they stand",
          argument));
    }
    for (const std::string_view form : forms) {
      if (argument.find(form) == std::string::npos) continue;
      throw UsageError(fmt::format(
          "{} in the argument '{}' would not be replaced: only an argument that is exactly {{}} "
          "is, so that a payload never becomes code. Write sh -c '... \"$1\"' sh {{}}, or give "
          "--literal-braces if the braces are meant as they stand",
          form, printable(argument, 200)));
    }
  }
}

std::vector<std::string> inherited_environment() {
  std::vector<std::string_view> withheld = label_variables();
  withheld.insert(withheld.end(),
                  {"DRAINQ_CREDENTIALS", "DRAINQ_FD", "DRAINQ_SLOT", "DRAINQ_JOB_ID",
                   "DRAINQ_QUEUE", "DRAINQ_ATTEMPT", "DRAINQ_LEASE", "DRAINQ_CHECKPOINT",
                   "DRAINQ_SNOOZE", "DRAINQ_STEPS", "DRAINQ_STEP_KEY", "DRAINQ_PRODUCER"});
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view text{*entry};
    if (std::ranges::count(withheld, take_until(text, '=')) == 0) variables.emplace_back(*entry);
  }
  return variables;
}

}  // namespace

Program::Program(HandlerCommand handler_command)
    : command(std::move(handler_command)), environment(inherited_environment()) {
  if (command.arguments.empty()) throw UsageError("the handler's command is empty");
  if (command.arguments.front() == payload_placeholder) {
    throw UsageError("{} cannot be the program: a job carries data, never a command");
  }
  check_braces(command);
  if (command.persistent && !command.literal_braces && takes_payload_as_argument()) {
    throw UsageError("a persistent handler reads its payloads from stdin: remove the {}");
  }
  if (!command.persistent && (command.channel || command.per_process != 0)) {
    throw UsageError("--channel and --per-process are for a handler that is --persistent");
  }
  if (!command.persistent &&
      (command.max_jobs != 0 || command.max_memory != 0 || command.on_demand || command.own_log)) {
    throw UsageError(
        "--max-jobs, --max-memory, on_demand and own_log are for a handler that is --persistent");
  }
  if (command.on_demand && command.per_process > 1) {
    throw UsageError("on_demand is for processes that take one job at a time");
  }
  if (command.fork_server >= 0) {
    if (!command.channel) throw UsageError("a fork server is for a handler with a channel");
    fork_server = std::make_shared<ForkServer>(command.fork_server);
  }
  if (command.slots > limits::slots) {
    throw UsageError(fmt::format("a handler has at most {} slots", limits::slots));
  }
  if (command.per_process > limits::slots) {
    throw UsageError(fmt::format("a process takes at most {} jobs at a time", limits::slots));
  }
  path = find_program(command.arguments.front());
  script = find_script(command.arguments);
  check_interpreter(path);
}

// A low number, for some shells take only one digit.
int Program::channel_descriptor() const {
  int fd = STDERR_FILENO + 1;
  while (std::ranges::count(command.descriptors, fd) != 0) ++fd;
  return fd;
}

void Program::check_files() const {
  check_interpreter(find_program(path));
  check_script();
}

void Program::check_script() const {
  if (script.empty() || is_plain_file(script)) return;
  throw UsageError(fmt::format("cannot run '{}': file not found", printable(script)));
}

bool Program::takes_payload_as_argument() const {
  return std::ranges::count(command.arguments, payload_placeholder) > 0;
}

}  // namespace drainq::consumer
