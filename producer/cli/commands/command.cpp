#include "producer/cli/commands/command.h"

#include <cstdlib>
#include <utility>

#include "common/text/time_text.h"
#include "producer/client/operations.h"
#include "producer/format/job_options.h"

namespace drainq::cli {

client::ClientOptions client_options(const Invocation& invocation) {
  const auto either = [](const std::string& given, const char* variable) -> std::string {
    const char* const value = std::getenv(variable);
    return given.empty() && value != nullptr ? value : given;
  };
  client::ClientOptions options{.credentials =
                                    either(invocation.credentials, "DRAINQ_CREDENTIALS")};
  if (auto text = either(invocation.connect, "DRAINQ_CONNECT"); !text.empty())
    options.connect = text;
  if (auto text = either(invocation.connect_timeout, "DRAINQ_CONNECT_TIMEOUT"); !text.empty()) {
    options.connect_timeout = parse_duration(text);
  }
  return options;
}

Command with_connection(
    Command command, std::function<int(client::Connection&, Console&, const Invocation&)> action) {
  command.connects = true;
  command.action = [talk = std::move(action)](const Invocation& invocation) {
    return with_console([&](Console& console) {
      client::Connection connection{console.attach(client::resolve(client_options(invocation)))};
      return talk(connection, console, invocation);
    });
  };
  return command;
}

// An empty value is most often an unset shell variable, so it is not taken for "none".
Setter into(std::string& target) {
  return [&target](const std::string& text) {
    if (text.empty()) throw UsageError("it must not be empty");
    target = text;
  };
}

Setter into(std::chrono::milliseconds& target) {
  return [&target](const std::string& text) { target = parse_duration(text); };
}

Setter into(std::optional<std::chrono::milliseconds>& target) {
  return [&target](const std::string& text) { target = parse_duration(text); };
}

Setter into(bool& target) {
  return [&target](const std::string& /*none*/) { target = true; };
}

std::uint64_t parse_positive(const std::string& text, std::uint64_t most) {
  return format::parse_whole_number(text, 1, static_cast<std::int64_t>(most));
}

std::vector<Flag> NamedJob::flags() {
  return {{"ID", "", "The job", [this](const std::string& text) { id = parse_positive(text); }},
          {"--queue", "NAME", "With --key: the job's queue", into(queue)},
          {"--key", "KEY", "In place of ID: the job's idempotency key", into(key)}};
}

std::uint64_t NamedJob::find(client::Connection& connection) const {
  if ((id == 0) == key.empty() || key.empty() != queue.empty()) {
    throw UsageError("say which job, with either its ID or both --queue and --key");
  }
  return id != 0 ? id : connection.call(client::key_lookup(queue, key)).job().id();
}

}  // namespace drainq::cli
