// How a command says what it takes. Only command_line.cpp knows the parser, which is slow to
// compile, and it has the list of commands.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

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
  std::vector<std::string> typed;  // The arguments before `rest`.
  std::vector<std::string> rest;
};

struct Command {
  // Where the arguments begin that are passed on unread.
  enum class Rest : std::uint8_t { nowhere, after_dashes, after_flags };

  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Flag> flags;
  std::function<int(const Invocation&)> action;  // It owns what the flags set.
  bool connects = false;                         // It takes --connect and the like.
  Rest rest = Rest::nowhere;
  int error_code = 0;  // Unless it is 0, the exit code for every error.
};

// From the flags, or else the environment.
client::ClientOptions client_options(const Invocation& invocation);

// Gives `command` the connection's flags, and an action that talks to a producer.
Command with_connection(
    Command command, std::function<int(client::Connection&, Console&, const Invocation&)> action);

Setter into(std::string& target);  // Refuses an empty value.
Setter into(std::chrono::milliseconds& target);
Setter into(std::optional<std::chrono::milliseconds>& target);
Setter into(bool& target);

std::uint64_t parse_positive(const std::string& text,
                             std::uint64_t most = std::numeric_limits<std::int64_t>::max());

// A job, by its id or by its queue and idempotency key. It must outlive its flags.
struct NamedJob {
  std::uint64_t id = 0;
  std::string queue;
  std::string key;

  std::vector<Flag> flags();
  [[nodiscard]] std::uint64_t find(client::Connection& connection) const;
};

}  // namespace drainq::cli
