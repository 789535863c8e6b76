#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <string>
#include <utility>

#include "common/job_option_table.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/table.h"
#include "producer/cli/output/wording.h"
#include "producer/cli/steps/timeline.h"
#include "producer/format/json_output.h"

namespace drainq::cli {
namespace {

constexpr std::uint32_t shown_steps = 100;

// Shows text that may be long and have many lines, each line in a row of its own.
void add_text(Table& table, std::string label, std::string_view text) {
  constexpr std::size_t shown_bytes = 4 * limits::kib;
  for (auto rest = text.substr(0, shown_bytes); !rest.empty();) {
    table.add(std::exchange(label, {}), printable(take_until(rest, '\n')));
  }
  if (text.size() > shown_bytes) {
    table.add("", fmt::format("... ({} bytes in all; --json has them)", text.size()));
  }
}

void add_options(Table& table, const wire::JobOptions& options) {
  using Kind = JobOption::Kind;
  for (const auto& option : job_options) {
    if (!option.field.has(options) || option.kind == Kind::attempts || option.is_list()) continue;
    if (option.kind == Kind::headers) {
      for (const wire::Header& header : options.headers()) {
        add_text(table, "header", header.name() + "=" + header.value());
      }
      continue;
    }
    std::string label{option.name};
    std::ranges::replace(label, '_', ' ');
    const auto value = option.field.get(options);
    const Kind kind = option.kind_in(options);
    add_text(table, label,
             kind == Kind::key        ? std::string{value.text}
             : kind == Kind::duration ? describe_ms(value.number)
             : kind == Kind::yes_no   ? std::string{value.number != 0 ? "yes" : "no"}
             : kind == Kind::time     ? format_time(value.number)
                                      : std::to_string(value.number));
  }
}

void add_neighbours(Table& table, std::string label, const wire::Neighbours& neighbours) {
  for (const auto& each : neighbours.first()) {
    std::string text = each.job() == 0 ? "batch " + each.batch()
                       : each.jobs() > 1
                           ? fmt::format("job {} and the next {}", each.job(), each.jobs() - 1)
                           : fmt::format("job {}", each.job());
    if (each.state() == wire::STATE_UNSPECIFIED) {
      text += ": no longer kept";
    } else {
      text += fmt::format(
          " of queue {}: {}", each.queue(),
          each.input_ended()
              ? format::name_of(each.state())
              : "its input has not ended; if its `submit` is gone, carry it on with --resume");
    }
    table.add(std::exchange(label, {}), text);
  }
  if (neighbours.more()) table.add(label, "and more");
}

void print_runs(std::string& out, const wire::Job& job) {
  Table table{{"ATTEMPT", "END", "CONSUMER", "STARTED", "TOOK", "ERROR"}};
  const auto add = [&](const wire::Run& run) {
    const bool started = run.started_at() != 0;
    table.add(run.attempt(), format::name_of(run.end()),
              run.consumer().empty() ? "-" : describe_consumer(run.consumer(), run.release()),
              started ? format_time(run.started_at()) : "-",
              started ? describe_ms(std::max<std::int64_t>(run.finished_at() - run.started_at(), 0))
                      : "-",
              printable(run.error()));
  };
  const bool ran_last = !job.outcome().consumer().empty();
  for (const auto& run : job.runs()) add(run);
  if (ran_last) add(job.outcome());
  if (ran_last || !job.runs().empty()) table.print(out += '\n');
}

void print_job(std::string& out, const wire::Job& job) {
  const auto& options = job.options();
  const auto& outcome = job.outcome();
  Table table{{"job", std::to_string(job.id())}};
  table.add("state", format::name_of(job.state()));
  if (job.prefetched()) table.add("prefetched", "it waits at its consumer for a free slot");
  if (!job.awaiting().first().empty()) {
    add_neighbours(table, "waits for", job.awaiting());
  } else if (!job.waits_at().empty()) {
    std::string label = "waits for";
    for (const std::string& name : job.waits_at()) {
      const auto step = std::ranges::find(job.steps(), name, &wire::Step::name);
      table.add(
          std::exchange(label, {}),
          (step != job.steps().end() ? describe_wait(*step) + ", at " : "") + describe_step(name));
    }
  } else if (job.blocked_by() != wire::BLOCKER_NONE) {
    table.add("blocked", explain_blocker(job.blocked_by(), job.queue()));
  }
  table.add("queue", job.queue());
  table.add("batch", fmt::format("{}, index {}", job.batch(), job.index()));
  table.add("attempts",
            fmt::format("{} of {}", job.attempts(),
                        options.has_attempts() ? options.attempts() : limits::default_attempts));
  if (job.crashes() != 0) table.add("crashes", job.crashes());
  add_options(table, options);
  if (!options.schedule().empty()) {
    table.add("schedule", options.schedule() + ", for " + format_time(options.scheduled_at()));
  }
  if (job.parent() != 0) table.add("parent", fmt::format("job {}", job.parent()));
  if (job.unread_signals() != 0)
    table.add("signals", fmt::format("{} unread", job.unread_signals()));
  if (job.last_step() > shown_steps) {
    table.add("steps", fmt::format("{}; the last are below, and --json has all", job.last_step()));
  }
  add_neighbours(table, "after", job.prerequisites());
  add_neighbours(table, "before", job.dependents());
  table.add("submitted", format_time(job.submitted_at()));
  if (job.due_at() != 0) table.add("due", format_time(job.due_at()));
  if (job.started_at() != 0) table.add("started", format_time(job.started_at()));
  if (outcome.finished_at() != 0) table.add("finished", format_time(outcome.finished_at()));
  add_text(table, "consumer", job.consumer());
  add_text(table, "release", job.release());
  add_text(table, "progress", job.progress());
  if (job.has_checkpoint_bytes()) table.add("checkpoint", count_of(job.checkpoint_bytes(), "byte"));
  add_text(table, "payload", job.payload());
  add_text(table, "output", outcome.output());
  add_text(table, "error", outcome.error());
  add_text(table, outcome.stderr_cut() ? "stderr (cut)" : "stderr", outcome.stderr_tail());
  const auto& last = job.last_run();
  add_text(table, "last error", last.error());
  add_text(table, last.stderr_cut() ? "last stderr (cut)" : "last stderr", last.stderr_tail());
  table.print(out);
  print_timeline(out, job);
  print_runs(out, job);
}

void show(client::Connection& connection, Console& console, NamedJob& job) {
  wire::Show request;
  request.set_id(job.find(connection));
  wire::Reply reply = connection.call(request);
  wire::Job& shown = *reply.mutable_job();
  request.set_max_bytes(limits::step_result_bytes);  // For further pages of steps.
  if (!console.json() && shown.last_step() > shown_steps) {
    shown.clear_steps();
    shown.set_next_step(shown.last_step() - shown_steps + 1);
  }
  while (shown.next_step() != 0) {
    request.set_steps_from(shown.next_step());
    const wire::Reply page = connection.call(request);
    shown.mutable_steps()->MergeFrom(page.job().steps());
    shown.set_next_step(page.job().next_step());
  }
  constexpr format::JobFields all{.payload = true, .details = true};
  console.json() ? console.print_json(reply.job(), all) : print_job(console.out(), reply.job());
}

}  // namespace

Command show_command() {
  Command command{"show",
                  "Show one job: its payload, its outcome and each run",
                  {"drainq show 17", "drainq show --queue mail --key order-17"}};
  command.talks(show).add_flags(command);
  return command;
}

}  // namespace drainq::cli
