// What command_line.cpp needs on top of CLI11.
#pragma once

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/text/time_text.h"

namespace drainq::cli {

// CLI11 gives "[a,b]", "{}", "++", "%%" and "" meanings of its own, but any of them may be a
// payload or a key. A NUL at the end hides them from it, and no real argument has one.
inline std::string shield(std::string argument) {
  if (argument.empty() || argument.starts_with('[') || argument == "{}" || argument == "++" ||
      argument == "%%") {
    argument += '\0';
  }
  return argument;
}

inline std::string unshield(const std::string& argument) {
  return argument.substr(0, argument.find('\0'));
}

using Setter = std::function<void(const std::string&)>;

// An option with one value, which `set` reads. Its UsageErrors get the option's name in front.
inline CLI::Option* option(CLI::App& command, const std::string& names, const std::string& value,
                           const std::string& help, const Setter& set) {
  const auto name = names.substr(0, names.find(','));
  const auto read = [name, set](const CLI::results_t& values) {
    try {
      for (const auto& each : values) set(unshield(each));
    } catch (const UsageError& error) {
      // Job options come with the name that a job record gives them.
      std::string_view cause = error.what();
      auto field = name.substr(name.find_first_not_of('-')) + ": ";
      std::ranges::replace(field, '-', '_');
      if (cause.starts_with(field)) cause.remove_prefix(field.size());
      throw UsageError(fmt::format("{}: {}", name, cause));
    }
    return true;
  };
  return command.add_option(names, CLI::callback_t{read}, help)->type_name(value);
}

// An empty value is most often an unset shell variable, so it is not taken for "none".
inline Setter into(std::string& target) {
  return [&target](const std::string& text) {
    if (text.empty()) throw UsageError("it must not be empty");
    target = text;
  };
}

inline Setter into(std::chrono::milliseconds& target) {
  return [&target](const std::string& text) { target = parse_duration(text); };
}

// Lets DRAINQ_SOME_NAME stand in for --some-name.
inline CLI::Option* from_environment(CLI::Option* option) {
  std::string variable = "DRAINQ_";
  for (const char letter : option->get_lnames().front()) {
    variable += letter == '-' ? '_' : static_cast<char>(letter - 'a' + 'A');
  }
  return option->envname(variable);
}

}  // namespace drainq::cli
