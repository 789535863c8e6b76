// `drainq pause`, `resume` and `limit`.
#include <spdlog/fmt/fmt.h>

#include <charconv>
#include <chrono>
#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "common/exit_code.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/wording.h"
#include "producer/format/json_output.h"

namespace drainq::cli {
namespace {

// Jobs a second, from "5", "0.5/s", "30/min" or "100/15m".
double parse_rate(std::string_view text) {
  const auto refusal = [&] {
    return UsageError(
        fmt::format("'{}' is not a rate above 0, such as 5/s, 30/min or 100/15m", preview(text)));
  };
  const auto slash = text.find('/');
  const auto number = trim(text.substr(0, slash));
  std::string period{slash == std::string_view::npos ? "s" : trim(text.substr(slash + 1))};
  if (period.find_first_not_of("0123456789.") == 0) period.insert(0, "1");
  double jobs = 0;
  const auto* const end = number.data() + number.size();
  if (std::from_chars(number.data(), end, jobs).ptr != end) throw refusal();
  try {
    jobs /= std::chrono::duration<double>{parse_duration(period)}.count();
  } catch (const UsageError&) {
    throw refusal();
  }
  if (!std::isfinite(jobs) || jobs <= 0) throw refusal();
  return jobs;
}

int configure(client::Connection& connection, Console& console, const wire::Configure& change,
              bool json) {
  check_name("queue", change.queue());
  wire::Request request;
  *request.mutable_configure() = change;
  const auto reply = connection.call(std::move(request));
  if (json) {
    client::append_json(console.out(), reply.queue());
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
  const auto set_rate = [change](const std::string& text) { change->set_rate(parse_rate(text)); };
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
           {"--clear", "", "Lift the limits that are not given", clear},
           {"--concurrency", "N", "At most N jobs run at once", set_concurrency},
           {"--rate", "N/s", "At most N jobs start in a second; also N/min, N/15m", set_rate}}});
}

}  // namespace drainq::cli
