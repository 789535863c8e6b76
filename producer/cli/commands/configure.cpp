// `drainq pause`, `resume` and `limit`.
#include <spdlog/fmt/fmt.h>

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/exit_code.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/wording.h"
#include "producer/format/json_output.h"
#include "producer/format/quantities.h"

namespace drainq::cli {
namespace {

int configure(client::Connection& connection, Console& console, const wire::Configure& change,
              bool json) {
  check_name("queue", change.queue());
  wire::Request request;
  *request.mutable_configure() = change;
  const auto reply = connection.call(std::move(request));
  if (json) {
    format::append_json(console.out(), reply.queue());
  } else if (change.has_tenant()) {
    const auto limits = describe_limits(reply.queue().tenants().at(0));
    console.out() +=
        fmt::format("queue {}, tenant {}: {}", change.queue(), printable(change.tenant()),
                    limits.empty() ? "not paused, no limits of its own" : limits);
  } else {
    const auto limits = describe_limits(reply.queue());
    console.out() += fmt::format("queue {}: {}", change.queue(),
                                 limits.empty() ? "not paused, no limits" : limits);
  }
  console.out() += '\n';
  return exit_code::done;
}

Command configuring(const std::shared_ptr<wire::Configure>& change, Command command) {
  const auto set_tenant = [change](const std::string& text) {
    into (*change->mutable_tenant())(text);
  };
  command.flags.insert(command.flags.begin(),
                       {"--tenant", "KEY", "Only this tenant of the queue", set_tenant});
  command.flags.push_back({.names = "QUEUE",
                           .help = "The queue",
                           .set = into(*change->mutable_queue()),
                           .required = true});
  return with_connection(std::move(command), [=](auto& connection, auto& console, auto& given) {
    return configure(connection, console, *change, given.json);
  });
}

}  // namespace

Command pause_command() {
  const auto change = std::make_shared<wire::Configure>();
  change->set_paused(true);
  return configuring(change, {"pause", "Start no more jobs of a queue", {"drainq pause thumbs"}});
}

Command resume_command() {
  const auto change = std::make_shared<wire::Configure>();
  change->set_paused(false);
  return configuring(change, {"resume", "Let a paused queue run again", {"drainq resume thumbs"}});
}

Command limit_command() {
  const auto change = std::make_shared<wire::Configure>();
  const auto clear = [change](const std::string& /*none*/) {
    if (!change->has_concurrency()) change->set_concurrency(0);
    if (!change->has_rate()) change->set_rate(0);
  };
  const auto set_concurrency = [change](const std::string& text) {
    constexpr auto most = std::numeric_limits<std::uint32_t>::max();
    change->set_concurrency(static_cast<std::uint32_t>(parse_positive(text, most)));
  };
  const auto set_rate = [change](const std::string& text) {
    change->set_rate(format::parse_rate(text));
  };
  const auto set_breaker = [change](const std::string& text) {
    if (text != "on" && text != "off") throw UsageError("it must be on or off");
    change->set_breaker(text == "on");
  };
  return configuring(
      change,
      {.name = "limit",
       .summary = "Limit a queue across all consumers, or show its limits",
       .examples = {"drainq limit mail --concurrency 2 --rate 10/s",
                    "drainq limit mail --each-tenant --rate 1/s", "drainq limit mail --clear"},
       .flags = {
           {.names = "--each-tenant",
            .help = "For every tenant that has no such limit of its own",
            .set = [change](const std::string& /*none*/) { change->set_each_tenant(true); },
            .excludes = {"--tenant"}},
           {"--clear", "", "Lift the limits that are not given; the breaker stays", clear},
           {"--concurrency", "N", "At most N jobs run at once", set_concurrency},
           {"--rate", "N/s", "At most N jobs start in a second; also N/min, N/15m", set_rate},
           {"--breaker", "on|off", "Wait and probe while nearly every job fails", set_breaker}}});
}

}  // namespace drainq::cli
