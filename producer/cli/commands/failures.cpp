// `drainq failures`.
#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/table.h"
#include "producer/cli/output/wording.h"
#include "producer/format/json_output.h"
#include "producer/format/match.h"
#include "producer/format/quantities.h"

namespace drainq::cli {
namespace {

void print_failure_groups(std::string& out, const wire::FailureReport& report) {
  const auto ago = [now = unix_ms_now()](std::int64_t at) {
    return describe_ms(std::max<std::int64_t>(now - at, 0)) + " ago";
  };
  Table table{{"COUNT", "CAUSE", "EXAMPLE", "FIRST", "LAST", "QUEUES", "ERROR"}};
  for (const wire::FailureGroup& group : report.groups()) {
    table.add({std::to_string(group.count()), format::cause_id(group.cause()),
               std::to_string(group.example()), ago(group.first_seen()), ago(group.last_seen()),
               fmt::format("{}", fmt::join(group.queues(), ",")),
               printable(group.error(), limits::preview_bytes)});
  }
  table.print(out);
}

int show_failures(client::Connection& connection, Console& console, const wire::Failures& query,
                  bool json) {
  if (!query.queue().empty()) check_name("queue", query.queue());
  wire::Request request;
  *request.mutable_failures() = query;
  const wire::FailureReport report = connection.call(request).failures();

  if (json) {
    for (const wire::FailureGroup& group : report.groups()) {
      format::append_json(console.out(), group);
      console.out() += '\n';
    }
  } else if (!report.groups().empty()) {
    print_failure_groups(console.out(), report);
  }
  console.flush();
  if (report.others() != 0) {
    console.say(fmt::format("smaller groups have {} more; --limit, --queue and --since show them",
                            count_of(report.others(), "failed job")));
  }
  if (json) return exit_code::done;
  if (report.groups().empty()) {
    console.say("no failed job matches; one that will be tried again is still waiting");
  } else {
    const wire::FailureGroup& largest = report.groups(0);
    console.say(
        fmt::format("next: `drainq logs {}`, and once it is fixed, `drainq retry --cause {}{}`",
                    largest.example(), format::cause_id(largest.cause()),
                    query.queue().empty() ? "" : " --queue " + query.queue()));
  }
  return exit_code::done;
}

}  // namespace

Command failures_command() {
  const auto query = std::make_shared<wire::Failures>();
  const auto set_since = [query](const std::string& text) {
    query->set_since(format::parse_moment(text));
  };
  const auto set_limit = [query](const std::string& text) {
    query->set_limit(static_cast<std::uint32_t>(parse_positive(text, 1000)));
  };
  return with_connection(
      {.name = "failures",
       .summary = "Group the failed jobs by cause, the largest group first",
       .examples = {"drainq failures", "drainq failures --queue thumbs --since 2h"},
       .flags = {{"--queue", "NAME", "Only this queue's", into(*query->mutable_queue())},
                 {"--since", "TIME", "Only those that failed from this time, or this long ago",
                  set_since},
                 {"--limit", "N", "How many groups, up to 1000 [100]", set_limit}}},
      [query](auto& connection, auto& console, auto& given) {
        return show_failures(connection, console, *query, given.json);
      });
}

}  // namespace drainq::cli
