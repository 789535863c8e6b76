// `drainq delete`.
#include <spdlog/fmt/fmt.h>

#include <string>

#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/wording.h"
#include "producer/client/operations.h"

namespace drainq::cli {
namespace {

struct DeleteFlags {
  std::string queue;
  std::string batch;
  bool confirmed = false;
  bool dry_run = false;
};

void delete_jobs(client::Connection& connection, Console& console, DeleteFlags& flags) {
  if (flags.queue.empty() && flags.batch.empty()) {
    throw UsageError("say what to delete, with --queue NAME or --batch NAME");
  }
  const char* const kind = flags.batch.empty() ? "queue" : "batch";
  const std::string& name = flags.batch.empty() ? flags.queue : flags.batch;
  check_name(kind, name);
  if (!flags.confirmed && !flags.dry_run) {
    throw UsageError(fmt::format(
        "this removes {} {} with its jobs and their results: add --yes, or --dry-run to count them",
        kind, name));
  }
  wire::Delete order;
  order.set_action(flags.dry_run ? wire::Delete::COUNT : wire::Delete::BEGIN);
  flags.batch.empty() ? order.set_queue(name) : order.set_batch(name);

  const wire::Deletion deletion = client::delete_all(connection, order, [&] {
    console.say("the deletion has begun, and the producer will finish it");
  });
  if (console.json()) {
    console.print_json(order, deletion);
  } else {
    console.print(fmt::format("{} {} {}: {}", flags.dry_run ? "would delete" : "deleted", kind,
                              name, describe_counts(deletion.counts())));
  }
}

}  // namespace

Command delete_command() {
  Command command{"delete",
                  "Remove a queue or a batch with its jobs, stopping those that run",
                  {"drainq delete --queue thubms --yes", "drainq delete --batch photos --dry-run"}};
  DeleteFlags& flags = command.talks(delete_jobs);
  command.flag("--queue", "NAME", "This queue, with its limits", into(flags.queue));
  command.flag("--batch", "NAME", "This batch", into(flags.batch)).excludes = {"--queue"};
  command.flag("--yes", "", "Needed, since it cannot be undone", into(flags.confirmed));
  command.flag("--dry-run", "", "Only count the jobs", into(flags.dry_run));
  return command;
}

}  // namespace drainq::cli
