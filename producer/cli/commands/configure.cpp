// `drainq pause`, `resume` and `limit`.
#include <spdlog/fmt/fmt.h>

#include <string>

#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/wording.h"
#include "producer/format/quantities.h"

namespace drainq::cli {
namespace {

void configure(client::Connection& connection, Console& console, wire::Configure& change) {
  check_name("queue", change.queue());
  const auto reply = connection.call(change);
  if (console.json()) {
    console.print_json(reply.queue());
  } else if (change.has_tenant()) {
    const auto limits = describe_limits(reply.queue().tenants().at(0));
    console.print(fmt::format("queue {}, tenant {}: {}", change.queue(), printable(change.tenant()),
                              limits.empty() ? "not paused, no limits of its own" : limits));
  } else {
    const auto limits = describe_limits(reply.queue());
    console.print(fmt::format("queue {}: {}", change.queue(),
                              limits.empty() ? "not paused, no limits" : limits));
  }
}

// Gives `command` what the three have in common, and returns the change that it will ask for.
wire::Configure& configuring(Command& command) {
  wire::Configure& change = command.talks(configure);
  command.operand("QUEUE", "The queue", into(*change.mutable_queue()));
  command.flag("--tenant", "KEY", "Only this tenant of the queue",
               [&](const auto& text) { into (*change.mutable_tenant())(text); });
  return change;
}

}  // namespace

Command pause_command() {
  Command command{"pause", "Start no more jobs of a queue", {"drainq pause thumbs"}};
  configuring(command).set_paused(true);
  return command;
}

Command resume_command() {
  Command command{"resume", "Let a paused queue run again", {"drainq resume thumbs"}};
  configuring(command).set_paused(false);
  return command;
}

Command limit_command() {
  Command command{"limit",
                  "Limit a queue across all consumers, or show its limits",
                  {"drainq limit mail --concurrency 2 --rate 10/s",
                   "drainq limit mail --each-tenant --rate 1/s", "drainq limit mail --clear"}};
  wire::Configure& change = configuring(command);
  const auto each_tenant = [&](const std::string& /*none*/) { change.set_each_tenant(true); };
  const auto clear = [&](const std::string& /*none*/) {
    if (!change.has_concurrency()) change.set_concurrency(0);
    if (!change.has_rate()) change.set_rate(0);
  };
  const auto set_breaker = [&](const std::string& text) {
    if (text != "on" && text != "off") throw UsageError("it must be on or off");
    change.set_breaker(text == "on");
  };
  command
      .flag("--each-tenant", "", "For every tenant that has no such limit of its own", each_tenant)
      .excludes = {"--tenant"};
  command.flag("--clear", "", "Lift the limits that are not given; the breaker stays", clear);
  command.flag("--concurrency", "N", "At most N jobs run at once",
               [&](const auto& text) { change.set_concurrency(parse_count(text)); });
  command.flag("--rate", "N/s", "At most N jobs start in a second; also N/min, N/15m",
               [&](const auto& text) { change.set_rate(format::parse_rate(text)); });
  command.flag("--breaker", "on|off", "Wait and probe while nearly every job fails", set_breaker);
  return command;
}

}  // namespace drainq::cli
