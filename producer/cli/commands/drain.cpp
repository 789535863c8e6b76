// `drainq drain`.
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <optional>
#include <string>

#include "common/exit_code.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/wording.h"
#include "producer/client/operations.h"

namespace drainq::cli {
namespace {

struct DrainFlags {
  client::Consumers whom;
  bool undo = false;
  bool wait = false;
  std::optional<std::chrono::milliseconds> timeout;
};

int drain_consumers(client::Connection& connection, Console& console, DrainFlags& flags) {
  if (flags.whom.name.empty() && flags.whom.release.empty()) {
    throw UsageError("say which consumers, with --consumer NAME or --release NAME");
  }
  const wire::Drain request =
      client::drain_request(flags.whom, flags.undo ? wire::Drain::UNDO : wire::Drain::DRAIN);
  wire::DrainReport report = connection.call(request).drain();
  if (flags.wait && report.held() != 0) {
    const std::string jobs = count_of(report.held(), "job");
    if (!console.json()) console.say(fmt::format("waiting for {} to end", jobs));
    report = client::await_drain(connection, request, flags.timeout);
  }

  if (console.json()) {
    console.print_json(report);
  } else {
    for (const wire::Consumer& consumer : report.consumers()) {
      console.out() +=
          fmt::format("{} {}\n", describe_consumer(consumer.name(), consumer.release()),
                      flags.undo ? "takes jobs again"
                      : consumer.running() == 0
                          ? "is drained"
                          : "is draining, and runs " + count_of(consumer.running(), "job"));
    }
  }
  if (!flags.wait || report.held() == 0) return exit_code::done;
  console.remark("the time ended before their jobs did; they stay drained");
  return exit_code::no_verdict;
}

}  // namespace

Command drain_command() {
  Command command{"drain",
                  "Take consumers out of service: they finish their jobs, and get no more",
                  {"drainq drain --consumer web-1 --wait", "drainq drain --release v41",
                   "drainq drain --consumer web-1 --undo"}};
  auto& [whom, undo, wait, timeout] = command.talks(drain_consumers);
  command.flag("--consumer", "NAME", "The consumers of this name", into(whom.name));
  command.flag("--release", "NAME", "Those of this release", into(whom.release)).excludes = {
      "--consumer"};
  command.flag("--wait", "", "Return once their jobs have ended", into(wait));
  command.flag("--timeout", "DURATION", "How long to wait; then exit 4 [for ever]", into(timeout))
      .needs = "--wait";
  command.flag("--undo", "", "Let them take jobs again", into(undo)).excludes = {"--wait"};
  return command;
}

}  // namespace drainq::cli
