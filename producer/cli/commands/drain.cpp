// `drainq drain`.
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "common/exit_code.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/wording.h"
#include "producer/client/operations.h"
#include "producer/format/json_output.h"

namespace drainq::cli {
namespace {

struct DrainFlags {
  client::Consumers whom;
  bool undo = false;
  bool wait = false;
  std::optional<std::chrono::milliseconds> timeout;
};

int drain_consumers(client::Connection& connection, Console& console, const DrainFlags& flags,
                    bool json) {
  if (flags.whom.name.empty() && flags.whom.release.empty()) {
    throw UsageError("say which consumers, with --consumer NAME or --release NAME");
  }
  const wire::Request request =
      client::drain_request(flags.whom, flags.undo ? wire::Drain::UNDO : wire::Drain::DRAIN);
  wire::DrainReport report = connection.call(request).drain();
  if (flags.wait && report.held() != 0) {
    if (!json) console.say(fmt::format("waiting for {} to end", count_of(report.held(), "job")));
    report = client::await_drain(connection, request.drain(), flags.timeout);
  }

  if (json) {
    format::append_json(console.out(), report);
    console.out() += '\n';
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
  console.flush();
  console.say("the time ended before their jobs did; they stay drained");
  return exit_code::no_verdict;
}

}  // namespace

Command drain_command() {
  const auto flags = std::make_shared<DrainFlags>();
  return with_connection(
      {.name = "drain",
       .summary = "Take consumers out of service: they finish their jobs, and get no more",
       .examples = {"drainq drain --consumer web-1 --wait", "drainq drain --release v41",
                    "drainq drain --consumer web-1 --undo"},
       .flags = {{"--consumer", "NAME", "The consumers of this name", into(flags->whom.name)},
                 {.names = "--release",
                  .value = "NAME",
                  .help = "Those of this release",
                  .set = into(flags->whom.release),
                  .excludes = {"--consumer"}},
                 {"--wait", "", "Return once their jobs have ended", into(flags->wait)},
                 {.names = "--timeout",
                  .value = "DURATION",
                  .help = "How long to wait; then exit 4 [for ever]",
                  .set = into(flags->timeout),
                  .needs = "--wait"},
                 {.names = "--undo",
                  .help = "Let them take jobs again",
                  .set = into(flags->undo),
                  .excludes = {"--wait"}}}},
      [flags](auto& connection, auto& console, auto& given) {
        return drain_consumers(connection, console, *flags, given.json);
      });
}

}  // namespace drainq::cli
