// `drainq release`.
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <optional>
#include <string>

#include "common/exit_code.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/wording.h"

namespace drainq::cli {
namespace {

struct ReleaseFlags {
  std::string action;
  std::string name;
  std::string queue;
  bool unlabelled = false;
  std::optional<std::chrono::milliseconds> timeout;
};

wire::Releases release_request(const ReleaseFlags& flags) {
  const std::string& action = flags.action;
  if (action != "list" && action != "wait" && action != "accept" && action != "reject") {
    throw UsageError(
        fmt::format("'{}' is not one of list, wait, accept and reject", preview(action)));
  }
  const bool named = !flags.name.empty();
  if (named && flags.unlabelled) throw UsageError("give either a NAME or --unlabelled, not both");
  if (!named && !flags.unlabelled && action != "list") {
    throw UsageError(fmt::format("name the release: drainq release {} NAME", action));
  }
  if (flags.timeout && action != "wait") throw UsageError("--timeout is only for `release wait`");
  if (named) check_release(flags.name);

  wire::Releases releases;
  if (named || flags.unlabelled) releases.set_name(flags.name);
  releases.set_queue(flags.queue);
  if (action == "accept") releases.set_overrule(wire::VERDICT_PROVEN);
  if (action == "reject") releases.set_overrule(wire::VERDICT_REJECTED);
  return releases;
}

int run_release(client::Connection& connection, Console& console, ReleaseFlags& flags) {
  const wire::Releases request = release_request(flags);
  const bool waits = flags.action == "wait";
  const auto start = std::chrono::steady_clock::now();
  wire::ReleaseReport report = connection.call(request).releases();
  while (waits && report.verdict() == wire::VERDICT_TRIAL &&
         (!flags.timeout || std::chrono::steady_clock::now() - start < *flags.timeout)) {
    console.check_interrupt(std::chrono::milliseconds{200});
    report = connection.call(request).releases();
  }

  for (const wire::Release& release : report.releases()) {
    console.json() ? console.print_json(release) : console.print(describe_release(release));
  }
  console.flush();
  if (report.releases().empty() && (waits || !console.json())) {
    console.say(
        fmt::format("no {}release has been seen; `drainq-consumer --release NAME` names one",
                    request.has_name() ? "such " : ""));
  }
  if (!waits || report.verdict() == wire::VERDICT_PROVEN) return exit_code::done;
  if (report.verdict() == wire::VERDICT_REJECTED) return exit_code::rejected;
  console.say("the time ended before there was a verdict");
  return exit_code::no_verdict;
}

}  // namespace

Command release_command() {
  Command command{
      "release",
      "List the consumers' releases, wait for a verdict, or overrule one",
      {"drainq release wait v42 --timeout 5m    # 0: proven; 1: rejected; 4: neither yet",
       "drainq release list", "drainq release accept v42"}};
  ReleaseFlags& flags = command.talks(run_release);
  command.operand("ACTION", "list, wait, accept or reject", into(flags.action));
  command.flag("NAME", "", "The release", into(flags.name));
  command.flag("--unlabelled", "", "In place of NAME: the consumers with no --release",
               into(flags.unlabelled));
  command.flag("--queue", "QUEUE", "Only on this queue", into(flags.queue));
  command.flag("--timeout", "DURATION", "How long to wait [for ever]", into(flags.timeout));
  return command;
}

}  // namespace drainq::cli
