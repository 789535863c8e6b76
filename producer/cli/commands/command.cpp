#include "producer/cli/commands/command.h"

#include <utility>

#include "common/os/files.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/client/operations.h"
#include "producer/format/job_options.h"

namespace drainq::cli {

client::ConnectionOptions connection_options(const Invocation& invocation) {
  const auto either = [](const std::string& given, const char* name) {
    return given.empty() ? variable(name) : given;
  };
  client::ClientOptions options{.credentials =
                                    either(invocation.credentials, "DRAINQ_CREDENTIALS")};
  if (auto text = either(invocation.connect, "DRAINQ_CONNECT"); !text.empty())
    options.connect = text;
  if (auto text = either(invocation.connect_timeout, "DRAINQ_CONNECT_TIMEOUT"); !text.empty()) {
    options.connect_timeout =
        with_prefix("the connect timeout", [&] { return parse_duration(text); });
  }
  return client::resolve(options);
}

Flag& Command::flag(std::string names, std::string value, std::string help, Setter set) {
  return flags.emplace_back(
      Flag{std::move(names), std::move(value), std::move(help), std::move(set)});
}

Flag& Command::operand(std::string called, std::string help, Setter set) {
  Flag& added = flag(std::move(called), "", std::move(help), std::move(set));
  added.required = true;
  return added;
}

void Command::operands(std::string called, std::string help, std::vector<std::string>& target) {
  rest = Rest::after_dashes;
  set_rest = into(target);
  flag(std::move(called), "", std::move(help), set_rest).repeated = true;
}

std::uint64_t parse_positive(const std::string& text, std::uint64_t most) {
  return format::parse_whole_number(text, 1, static_cast<std::int64_t>(most));
}

void NamedJob::add_flags(Command& command) {
  command.flag("ID", "", "The job", [this](const auto& text) { id = parse_positive(text); });
  command.flag("--queue", "NAME", "With --key: the job's queue", into(queue));
  command.flag("--key", "KEY", "In place of ID: the job's idempotency key", into(key));
}

std::uint64_t NamedJob::find(client::Connection& connection) const {
  if ((id == 0) == key.empty() || key.empty() != queue.empty()) {
    throw UsageError("say which job, with either its ID or both --queue and --key");
  }
  return id != 0 ? id : connection.call(client::key_lookup(queue, key)).job().id();
}

}  // namespace drainq::cli
