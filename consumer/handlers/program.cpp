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

#include "common/text/text.h"

namespace drainq::consumer {
namespace {

bool is_executable_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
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
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string candidate = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
    if (is_executable_file(candidate)) return candidate;
  }
  std::string hint;
  if (is_executable_file(name)) {
    hint = fmt::format("; for the file in this folder, write ./{}", printable(name));
  } else if (name.find(' ') != std::string::npos) {
    hint = "; no shell is involved, so give each word as an argument of its own, or use sh -c";
  }
  throw UsageError(fmt::format("cannot run '{}': not found in PATH{}", printable(name), hint));
}

// A script that can never start would fail every job of its queue within moments.
void check_interpreter(const std::string& path) {
  constexpr std::size_t line_bytes = 256;  // As many as Linux reads.
  std::array<char, line_bytes> start{};
  std::ifstream{path}.getline(start.data(), start.size());
  const std::string line = start.data();
  if (!line.starts_with("#!")) return;
  const auto refuse = [&](std::string_view cause) {
    throw UsageError(fmt::format("the #! line of '{}' is wrong: {}", printable(path), cause));
  };
  if (line.ends_with('\r')) refuse("it ends in CR LF; save the file with Unix line ends");

  std::string interpreter;
  std::string argument;
  std::istringstream{line.substr(2)} >> interpreter >> argument;
  if (interpreter.starts_with('/') && !is_executable_file(interpreter)) {
    refuse(fmt::format("there is no program {}", printable(interpreter)));
  }
  if (interpreter.ends_with("/env") && !argument.empty() && !argument.starts_with('-')) {
    try {
      find_program(argument);
    } catch (const UsageError& error) {
      refuse(error.what());
    }
  }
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
  constexpr std::array<std::string_view, 6> withheld{"DRAINQ_CREDENTIALS", "DRAINQ_JOB_ID",
                                                     "DRAINQ_QUEUE",       "DRAINQ_ATTEMPT",
                                                     "DRAINQ_LEASE",       "DRAINQ_CHECKPOINT"};
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable{*entry};
    if (std::ranges::count(withheld, variable.substr(0, variable.find('='))) == 0) {
      variables.emplace_back(variable);
    }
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
  path = find_program(command.arguments.front());
  check_interpreter(path);
}

bool Program::takes_payload_as_argument() const {
  return std::ranges::count(command.arguments, payload_placeholder) > 0;
}

}  // namespace drainq::consumer
