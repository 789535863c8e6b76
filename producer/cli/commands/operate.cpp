#include "producer/cli/commands/operate.h"

#include <spdlog/fmt/fmt.h>

#include <charconv>
#include <cmath>
#include <utility>

#include "common/exit_code.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/output/table.h"
#include "producer/cli/output/wording.h"
#include "producer/format/json_output.h"

namespace drainq::cli {
namespace {

void check_selection(const wire::Select& selection, bool confirmed) {
  if (selection.action() == wire::Select::LIST) return;
  const bool retry = selection.action() == wire::Select::RETRY;
  if (selection.scope_case() == wire::Select::SCOPE_NOT_SET) {
    throw UsageError("say which jobs, with --job ID, --batch NAME or --queue NAME");
  }
  for (const int state : selection.states()) {
    if (client::is_final(static_cast<wire::State>(state)) == retry) continue;
    throw UsageError(retry ? "only failed, cancelled and succeeded jobs can be retried"
                           : "only waiting and running jobs can be cancelled");
  }
  if (!retry && selection.scope_case() == wire::Select::kQueue && !selection.dry_run() &&
      !confirmed) {
    throw UsageError(fmt::format(
        "this cancels jobs of every batch in queue {}: add --yes, or --dry-run to count them",
        selection.queue()));
  }
}

void print_listed(Console& console, Table& table, const wire::Selected& step, bool json) {
  for (const auto& job : step.jobs()) {
    if (json) {
      client::append_json(console.out(), job, {.output = false, .payload = true});
      console.out() += '\n';
    } else {
      table.add({std::to_string(job.id()), std::string{client::name_of(job.state())},
                 std::to_string(job.attempts()), job.queue(), job.batch(),
                 format_time(job.submitted_at()), preview(job.payload()),
                 preview(job.outcome().error())});
    }
  }
  if (!json && !step.jobs().empty()) table.print(console.out());
  console.flush();
}

void print_matched(Console& console, const wire::Select& selection, std::uint64_t matched,
                   bool exact, bool json) {
  const bool retry = selection.action() == wire::Select::RETRY;
  if (json) {
    console.out() += fmt::format(R"({{"matched":{},"dry_run":{},"exact":{}}})", matched,
                                 selection.dry_run(), exact);
  } else {
    const auto* const done = retry ? "retried" : "cancelled";
    const auto* const would = retry ? "would retry" : "would cancel";
    console.out() += fmt::format("{} {}{}", selection.dry_run() ? would : done,
                                 exact ? "" : "at least ", count_of(matched, "job"));
  }
  console.out() += '\n';
  if (!exact) {
    console.say("the connection broke on the way, so more jobs may have been changed than counted");
  } else if (matched == 0 && selection.states().empty()) {
    console.say(retry ? "no failed job matches; --state picks cancelled or succeeded ones"
                      : "no waiting or running job matches");
  }
}

}  // namespace

int select_jobs(client::Connection& connection, Console& console, const wire::Select& selection,
                bool confirmed, bool json) {
  check_selection(selection, confirmed);
  const bool listing = selection.action() == wire::Select::LIST;
  Table table{{"ID", "STATE", "ATTEMPTS", "QUEUE", "BATCH", "SUBMITTED", "PAYLOAD", "ERROR"}};
  wire::Request request;
  *request.mutable_select() = selection;
  std::uint64_t matched = 0;
  bool exact = true;
  try {
    for (bool complete = false; !complete;) {
      const auto call = connection.send(request);
      const auto& step = call.await().selected();
      if (listing) print_listed(console, table, step, json);
      matched += step.matched();
      exact = exact && (selection.dry_run() || !call.was_resent());
      complete = step.complete();
      request.mutable_select()->set_cursor(step.cursor());
      request.mutable_select()->set_last_job(step.last_job());
    }
  } catch (const Error&) {
    if (!listing && !selection.dry_run() && matched != 0) {
      console.say(fmt::format("stopped after changing at least {}", count_of(matched, "job")));
    }
    throw;
  }
  if (!listing) print_matched(console, selection, matched, exact, json);
  if (listing && matched == 0 && !json) console.say("no job matches");
  return exit_code::done;
}

int configure(client::Connection& connection, Console& console, const wire::Configure& change,
              bool json) {
  check_name("queue", change.queue());
  wire::Request request;
  *request.mutable_configure() = change;
  const auto reply = connection.call(std::move(request));
  if (json) {
    client::append_json(console.out(), reply.queue());
  } else {
    const auto limits = describe_limits(reply.queue());
    console.out() += fmt::format("queue {}: {}", change.queue(),
                                 limits.empty() ? "not paused, no limits" : limits);
  }
  console.out() += '\n';
  return exit_code::done;
}

wire::State parse_state(std::string_view text) {
  for (int state = wire::STATE_WAITING; state <= wire::STATE_CANCELLED; ++state) {
    if (client::name_of(static_cast<wire::State>(state)) == text)
      return static_cast<wire::State>(state);
  }
  throw UsageError(
      fmt::format("'{}' is not a state: they are waiting, running, succeeded, failed and cancelled",
                  preview(text)));
}

double parse_rate(std::string_view text) {
  double jobs = 0;
  const auto* const end = text.data() + text.size();
  const std::string_view unit{std::from_chars(text.data(), end, jobs).ptr, end};
  const double seconds = unit.empty() || unit == "/s" ? 1
                         : unit == "/m"               ? 60
                         : unit == "/h"               ? 3600
                                                      : 0;
  if (!std::isfinite(jobs) || jobs <= 0 || seconds == 0) {
    throw UsageError(
        fmt::format("'{}' is not a rate above 0, such as 5/s, 30/m or 100/h", preview(text)));
  }
  return jobs / seconds;
}

std::int64_t parse_moment(std::string_view text) {
  if (text.find_first_of("-:") != std::string_view::npos) return parse_time(text);
  return unix_ms_now() - parse_duration(text).count();
}

}  // namespace drainq::cli
