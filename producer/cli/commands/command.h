// How a command says what it takes. Only main.cpp knows the parser, which is slow to
// compile, and it has the list of commands.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "common/exit_code.h"
#include "common/text/time_text.h"
#include "producer/cli/output/console.h"
#include "producer/client/connection.h"

namespace drainq::cli {

// Reads a flag's value. Its UsageErrors get the flag's name in front.
using Setter = std::function<void(const std::string&)>;

struct Flag {
  std::string names;  // "-j,--jobs", or "QUEUE" for an operand.
  std::string value;  // What the help calls it. Empty for an operand, and for a flag without one.
  std::string help;
  Setter set;
  std::string group;  // Its heading in the help.
  bool required = false;
  bool repeated = false;          // It may come again, and take several words.
  bool from_environment = false;  // DRAINQ_SOME_NAME stands in for --some-name.
  std::string needs;              // These name flags that come before it.
  std::vector<std::string> excludes;
  bool again = false;  // It may come again, with one word each time.
};

// What a command is given besides its own flags.
struct Invocation {
  std::string connect;
  std::string credentials;
  std::string connect_timeout;
  bool json = false;
  std::vector<std::string> typed;  // The arguments, but for those that are passed on unread.
};

// From the flags, or else the environment.
client::ConnectionOptions connection_options(const Invocation& invocation);

template <class Act, class... Arguments>
int code_of(const Act& act, Arguments&... arguments) {
  if constexpr (std::is_void_v<decltype(act(arguments...))>) {
    act(arguments...);
    return exit_code::done;
  } else {
    return act(arguments...);
  }
}

struct Command {
  // Where the arguments begin that are passed on unread.
  enum class Rest : std::uint8_t { nowhere, after_dashes, after_flags };

  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Flag> flags;
  std::function<int(const Invocation&)> action;
  bool connects = false;  // It takes --connect and the like.
  Rest rest = Rest::nowhere;
  Setter set_rest;     // For each of those, after the flags.
  int error_code = 0;  // Unless it is 0, the exit code for every error.

  // Sets the action, and returns its settings for the flags to fill in. They last as long as it.
  // It returns an exit code, or nothing if that is always `done`.
  template <class Code, class Settings>
  Settings& runs(Code (*act)(Settings&, const Invocation&)) {
    const auto settings = std::make_shared<Settings>();
    action = [act, settings](const Invocation& given) { return code_of(act, *settings, given); };
    return *settings;
  }

  // The same, for an action that talks to a producer.
  template <class Code, class Settings>
  Settings& talks(Code (*act)(client::Connection&, Console&, Settings&)) {
    const auto settings = std::make_shared<Settings>();
    connects = true;
    action = [act, settings](const Invocation& given) {
      return with_console(given.json, [&](Console& console) {
        client::Connection connection{console.attach(connection_options(given))};
        return code_of(act, connection, console, *settings);
      });
    };
    return *settings;
  }

  // These add a flag, and return it until the next is added. An operand is required.
  Flag& flag(std::string names, std::string value, std::string help, Setter set);
  Flag& operand(std::string called, std::string help, Setter set);

  // The last operands, which may also follow a `--`.
  void operands(std::string called, std::string help, std::vector<std::string>& target);
};

// For text, a duration, a switch or a list.
template <class Target>
Setter into(Target& target) {
  return [&target]([[maybe_unused]] const std::string& text) {
    if constexpr (std::is_same_v<Target, std::string>) {
      // An empty value is most often an unset shell variable, so it is not taken for "none".
      if (text.empty()) throw UsageError("it must not be empty");
      target = text;
    } else if constexpr (std::is_same_v<Target, bool>) {
      target = true;
    } else if constexpr (std::is_same_v<Target, std::vector<std::string>>) {
      target.push_back(text);
    } else {
      target = parse_duration(text);
    }
  };
}

std::uint64_t parse_positive(const std::string& text,
                             std::uint64_t most = std::numeric_limits<std::int64_t>::max());
inline std::uint32_t parse_count(const std::string& text, std::uint32_t most = UINT32_MAX) {
  return static_cast<std::uint32_t>(parse_positive(text, most));
}

// A job, by its id or by its queue and idempotency key. It must outlive its flags.
struct NamedJob {
  std::uint64_t id = 0;
  std::string queue;
  std::string key;

  void add_flags(Command& command);
  [[nodiscard]] std::uint64_t find(client::Connection& connection) const;
};

}  // namespace drainq::cli
