// `drainq failures`.
#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <string>

#include "common/limits.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/table.h"
#include "producer/cli/output/wording.h"
#include "producer/format/match.h"
#include "producer/format/quantities.h"

namespace drainq::cli {
namespace {

void print_failure_groups(std::string& out, const wire::FailureReport& report) {
  Table table{{"COUNT", "CAUSE", "EXAMPLE", "FIRST", "LAST", "QUEUES", "ERROR"}};
  for (const wire::FailureGroup& group : report.groups()) {
    table.add(group.count(), format::cause_id(group.cause()), group.example(),
              describe_ago(group.first_seen()), describe_ago(group.last_seen()),
              fmt::join(group.queues(), ","), printable(group.error(), limits::preview_bytes));
  }
  table.print(out);
}

void show_failures(client::Connection& connection, Console& console, wire::Failures& query) {
  if (!query.queue().empty()) check_name("queue", query.queue());
  const wire::FailureReport report = connection.call(query).failures();

  if (console.json()) {
    for (const wire::FailureGroup& group : report.groups()) console.print_json(group);
  } else if (!report.groups().empty()) {
    print_failure_groups(console.out(), report);
  }
  console.flush();
  if (report.others() != 0) {
    console.say(fmt::format("smaller groups have {} more; --limit, --queue and --since show them",
                            count_of(report.others(), "failed job")));
  }
  if (console.json()) return;
  if (report.groups().empty()) {
    console.say("no failed job matches; one that will be tried again is still waiting");
  } else {
    const wire::FailureGroup& largest = report.groups(0);
    console.say(
        fmt::format("next: `drainq logs {}`, and once it is fixed, `drainq retry --cause {}{}`",
                    largest.example(), format::cause_id(largest.cause()),
                    query.queue().empty() ? "" : " --queue " + query.queue()));
  }
}

}  // namespace

Command failures_command() {
  Command command{"failures",
                  "Group the failed jobs by cause, the largest group first",
                  {"drainq failures", "drainq failures --queue thumbs --since 2h"}};
  wire::Failures& query = command.talks(show_failures);
  command.flag("--queue", "NAME", "Only this queue's", into(*query.mutable_queue()));
  command.flag("--since", "TIME", "Only those that failed from this time, or this long ago",
               [&](const auto& text) { query.set_since(format::parse_moment(text)); });
  command.flag("--limit", "N", "How many groups, up to 1000 [100]",
               [&](const auto& text) { query.set_limit(parse_count(text, 1000)); });
  return command;
}

}  // namespace drainq::cli
