// `drainq list`, `retry` and `cancel`.
#include <absl/strings/str_split.h>
#include <spdlog/fmt/fmt.h>

#include <string>
#include <utility>
#include <vector>

#include "common/exit_code.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/input/input.h"
#include "producer/cli/output/table.h"
#include "producer/cli/output/wording.h"
#include "producer/client/operations.h"
#include "producer/format/json_output.h"
#include "producer/format/match.h"
#include "producer/format/quantities.h"

namespace drainq::cli {
namespace {

struct Selection {
  wire::Select select;  // Without the jobs.
  std::vector<std::uint64_t> jobs;
  std::string key;
  bool jobs_on_stdin = false;
  bool confirmed = false;

  [[nodiscard]] bool names_jobs() const { return jobs_on_stdin || !jobs.empty() || !key.empty(); }
};

std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items =
      absl::StrSplit(list, absl::ByAnyChar(", \t\n"), absl::SkipEmpty());
  // An empty value is most often an unset shell variable, and must not select everything.
  if (items.empty()) throw UsageError("it must not be empty");
  return items;
}

void add_ids(std::vector<std::uint64_t>& jobs, const std::string& list) {
  for (const auto& id : items_of(list)) jobs.push_back(parse_positive(id));
}

void read_job_ids(Console& console, std::vector<std::uint64_t>& jobs) {
  Input input{{}, console};
  try {
    read_to_end(input, console, [&](const format::Entry& line) {
      if (!trim(line.payload).empty()) add_ids(jobs, std::string{line.payload});
    });
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("--job -: {}. No job was changed", error.what()));
  }
}

void check_selection(const Selection& selection) {
  const auto& select = selection.select;
  if (select.action() == wire::Select::LIST) return;
  if (select.scope_case() == wire::Select::SCOPE_NOT_SET && !selection.names_jobs() &&
      !select.has_match()) {
    throw UsageError(
        "say which jobs, with --job ID, --batch NAME or --queue NAME, or with a filter such as "
        "--cause ID");
  }
  format::check_change(select, selection.names_jobs() || selection.confirmed,
                       "--yes, or --dry-run");
}

// Takes a selection's steps, and tells what they came to.
class Selector {
 public:
  Selector(client::Connection& connection, Console& console, wire::Select select)
      : connection_(connection), console_(console), select_(std::move(select)) {}

  void apply() { apply(select_); }

  // Returns false, and says so, if there is no such job or it cannot be retried.
  bool apply_to(std::uint64_t job) {
    auto one = select_;
    one.set_job(job);
    try {
      apply(one);
      return true;
    } catch (const UsageError& error) {
      console_.say(error.what());
      return false;
    }
  }

  [[nodiscard]] bool has_matched() const { return matched_ != 0; }

  void tell_of_stop() {
    if (!changes_jobs() || matched_ == 0) return;
    console_.say(fmt::format("stopped after changing at least {}", count_of(matched_, "job")));
  }

  void conclude() {
    if (select_.action() != wire::Select::LIST) return print_matched();
    if (matched_ == 0 && !console_.json()) console_.say("no job matches");
  }

 private:
  [[nodiscard]] bool changes_jobs() const {
    return select_.action() != wire::Select::LIST && !select_.dry_run();
  }

  void apply(const wire::Select& first) {
    const auto is_full = [&] { return first.limit() != 0 && matched_ >= first.limit(); };
    if (is_full()) return;
    client::take_steps(connection_, first, [&](wire::Selected& step, bool resent) {
      if (first.limit() != 0 && matched_ + step.matched() > first.limit()) {
        step.set_matched(first.limit() - matched_);
        auto& jobs = *step.mutable_jobs();
        jobs.erase(jobs.begin() + static_cast<int>(step.matched()), jobs.end());
      }
      print_listed(step);
      matched_ += step.matched();
      outdated_ += step.outdated();
      in_cycle_ += step.in_cycle();
      for_steps_ += step.for_steps();
      exact_ = exact_ && !(changes_jobs() && resent);
      return !is_full();
    });
  }

  void print_listed(const wire::Selected& step) {
    for (const auto& job : step.jobs()) {
      if (console_.json()) {
        console_.print_json(job, format::listed_job);
        continue;
      }
      const auto& run = format::is_final(job.state()) ? job.outcome() : job.last_run();
      table_.add(
          job.id(),
          std::string{format::name_of(job.state())} + (job.prefetched() ? "/prefetched" : ""),
          job.attempts(), job.queue(), job.batch(), format_time(job.submitted_at()),
          select_.whole_payloads() ? printable(job.payload()) : preview(job.payload()),
          preview(run.error()));
    }
    if (!console_.json() && !step.jobs().empty()) table_.print(console_.out());
    console_.flush();
  }

  void print_matched() {
    const bool retry = select_.action() == wire::Select::RETRY;
    auto& out = console_.out();
    if (console_.json()) {
      out += fmt::format(R"({{"matched":{},"dry_run":{},"exact":{})", matched_, select_.dry_run(),
                         exact_);
      if (outdated_ != 0) out += fmt::format(R"(,"outdated":{})", outdated_);
      if (in_cycle_ != 0) out += fmt::format(R"(,"in_cycle":{})", in_cycle_);
      if (for_steps_ != 0) out += fmt::format(R"(,"for_steps":{})", for_steps_);
      out += '}';
    } else {
      const auto* const done = retry ? "retried" : "cancelled";
      const auto* const would = retry ? "would retry" : "would cancel";
      out += fmt::format("{} {}{}", select_.dry_run() ? would : done, exact_ ? "" : "at least ",
                         count_of(matched_, "job"));
    }
    out += '\n';
    if (outdated_ != 0) {
      console_.say(
          fmt::format("left {} alone whose payload is outdated: a later job has its debounce key",
                      count_of(outdated_, "job")));
    }
    if (in_cycle_ != 0) {
      console_.say(fmt::format("left {} alone that would close a cycle of dependencies",
                               count_of(in_cycle_, "job")));
    }
    if (for_steps_ != 0) {
      console_.say(fmt::format("left {} alone because of steps; `drainq retry --job ID` tells why",
                               count_of(for_steps_, "job")));
    }
    if (!exact_) {
      console_.say(
          "the connection broke on the way, so more jobs may have been changed than counted");
    } else if (matched_ + outdated_ + in_cycle_ + for_steps_ == 0 && select_.states().empty()) {
      console_.say(retry ? "no failed job matches; --state picks cancelled or succeeded ones"
                         : "no waiting or running job matches");
    }
  }

  client::Connection& connection_;
  Console& console_;
  wire::Select select_;
  Table table_{{"ID", "STATE", "ATTEMPTS", "QUEUE", "BATCH", "SUBMITTED", "PAYLOAD", "ERROR"}};
  std::uint64_t matched_ = 0;
  std::uint64_t outdated_ = 0;
  std::uint64_t in_cycle_ = 0;
  std::uint64_t for_steps_ = 0;
  bool exact_ = true;
};

int select_jobs(client::Connection& connection, Console& console, Selection& selection) {
  check_selection(selection);
  if (selection.jobs_on_stdin) read_job_ids(console, selection.jobs);
  if (!selection.key.empty()) {
    selection.jobs = {NamedJob{0, selection.select.queue(), selection.key}.find(connection)};
  }
  format::put_in_order(selection.jobs, selection.select);

  Selector selector{connection, console, selection.select};
  bool all_known = true;
  try {
    if (!selection.names_jobs()) selector.apply();
    for (const auto job : selection.jobs) all_known = selector.apply_to(job) && all_known;
  } catch (const Error&) {
    selector.tell_of_stop();
    throw;
  }
  if (all_known || selector.has_matched()) selector.conclude();
  return all_known ? exit_code::done : exit_code::usage;
}

Command selecting(wire::Select::Action action, Command command) {
  Selection& selection = command.talks(select_jobs);
  wire::Select& select = selection.select;
  select.set_action(action);
  const auto add_jobs = [&](const std::string& text) {
    if (text == "-") return into(selection.jobs_on_stdin)(text);
    add_ids(selection.jobs, text);
  };
  const auto set_batch = [&](const std::string& text) {
    check_name("batch", text);
    select.set_batch(text);
  };
  const auto set_queue = [&](const std::string& text) {
    check_name("queue", text);
    select.set_queue(text);
  };
  const auto add_states = [&](const std::string& text) {
    for (const auto& state : items_of(text)) {
      select.add_states(format::value_named<wire::State>("a state", state));
    }
  };
  command.flag("--job", "ID", "These jobs; - reads the ids from stdin", add_jobs).repeated = true;
  command.flag("--batch", "NAME", "This batch's jobs", set_batch).excludes = {"--job"};
  command.flag("--queue", "NAME", "This queue's jobs", set_queue).excludes = {"--job", "--batch"};
  command.flag("--key", "KEY", "Only its job with this idempotency key", into(selection.key))
      .needs = "--queue";
  command.flag("--state", "STATE", "Only those in this state, or several with commas", add_states)
      .repeated = true;
  command.flag("--since", "TIME", "Only those submitted from this time, or this long ago",
               [&](const auto& text) { select.set_since(format::parse_moment(text)); });
  command.flag("--until", "TIME", "Only those submitted before it",
               [&](const auto& text) { select.set_until(format::parse_moment(text)); });
  for (const format::MatchField& field : format::match_fields) {
    command.flag("--" + std::string{field.name}, std::string{field.value}, std::string{field.help},
                 [&](const auto& text) { format::set_match(select, field.name, text); });
  }
  if (action == wire::Select::LIST) {
    command.flag("--newest-first", "", "Begin with the highest id",
                 [&](const auto& /*none*/) { select.set_newest_first(true); });
    command.flag("--limit", "N", "Stop after so many",
                 [&](const auto& text) { select.set_limit(parse_count(text)); });
    command.flag("--whole-payloads", "", "Print all of each payload, not its start",
                 [&](const auto& /*none*/) { select.set_whole_payloads(true); });
  } else {
    command.flag("--dry-run", "", "Only count the jobs",
                 [&](const auto& /*none*/) { select.set_dry_run(true); });
  }
  if (action == wire::Select::RETRY) {
    command.flag("--from-step", "NAME", "Forget this step and the later ones",
                 [&](const auto& text) { into (*select.mutable_from_step())(text); });
  }
  if (action == wire::Select::CANCEL) {
    command.flag("--yes", "", "Needed without --job, --key and --batch", into(selection.confirmed));
  }
  return command;
}

}  // namespace

Command list_command() {
  return selecting(wire::Select::LIST,
                   {"list",
                    "List jobs",
                    {"drainq list --queue thumbs --state failed --since 2h",
                     "drainq list --payload order-1234 --newest-first --limit 10"}});
}

Command retry_command() {
  return selecting(wire::Select::RETRY,
                   {"retry",
                    "Give failed jobs, or those in --state, fresh attempts",
                    {"drainq retry --batch photos", "drainq retry --cause 5c1d0e93a7b2",
                     "drainq retry --job 17,18 --state cancelled"}});
}

Command cancel_command() {
  return selecting(wire::Select::CANCEL, {"cancel",
                                          "Cancel waiting jobs, and stop running ones",
                                          {"drainq cancel --job 17",
                                           "drainq cancel --queue thumbs --state waiting --yes"}});
}

}  // namespace drainq::cli
