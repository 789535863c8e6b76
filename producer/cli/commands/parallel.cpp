// `drainq parallel`: GNU parallel's everyday command line, in front of `run`.
#include <sched.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/wording.h"
#include "producer/cli/parallel/shell.h"
#include "producer/cli/parallel/shell_jobs.h"
#include "producer/cli/run/run.h"
#include "producer/format/job_options.h"

namespace drainq::cli {
namespace {

// GNU parallel's exit codes.
constexpr std::uint64_t most_failures_counted = 101;
constexpr int other_error = 255;

struct ParallelOptions {
  ShellJobsOptions jobs;
  RunOptions run;
  bool keep_order = false;
  bool dry_run = false;
  bool bar = false;
  bool most_slots = false;
};

// "4", "200%", "+2" or "-1": the last three go by the number of CPUs. 0 is as many as is useful.
void set_slots(ParallelOptions& options, std::string_view text) {
  cpu_set_t usable{};
  ::sched_getaffinity(0, sizeof usable, &usable);
  const std::int64_t cpus = CPU_COUNT(&usable);
  constexpr std::int64_t most = limits::slots;
  std::int64_t slots = 0;
  if (text.ends_with('%')) {
    slots = cpus * format::parse_whole_number(text.substr(0, text.size() - 1), 0, 100 * most) / 100;
  } else if (text.starts_with('+') || text.starts_with('-')) {
    slots = cpus + format::parse_whole_number(text, -most, most);
  } else {
    slots = format::parse_whole_number(text, 0, most);
  }
  options.most_slots = text == "0";
  options.run.slots = static_cast<std::uint32_t>(std::clamp<std::int64_t>(slots, 1, most));
}

void set_halt(RunOptions& options, std::string text) {
  if (text == "1") text = "soon,fail=1";
  if (text == "2") text = "now,fail=1";
  auto& failures = options.submission.batch.max_failures;
  options.stops_running_jobs = text.starts_with("now,");
  if (text == "0" || text == "never") {
    failures = 0;
  } else if ((text.starts_with("now,fail=") || text.starts_with("soon,fail=")) &&
             !text.ends_with('%')) {
    failures = parse_positive(text.substr(text.find('=') + 1));
  } else {
    throw UsageError(
        fmt::format("'{}' is not supported: use never, soon,fail=N or now,fail=N", preview(text)));
  }
}

void append_tagged(std::string& out, std::string_view tag, std::string_view text) {
  while (!text.empty()) {
    const auto line =
        tag.empty() ? text : text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    out.append(tag).append(line);
    text.remove_prefix(line.size());
  }
}

// Prints each job's output as GNU parallel does, and works out its exit code.
class ParallelPrinter {
 public:
  ParallelPrinter(Console& console, const ShellJobs& jobs, std::uint64_t halts_after)
      : console_(console), jobs_(jobs), halts_after_(halts_after) {}

  void print(const wire::Job& job) {
    if (job.state() == wire::STATE_CANCELLED) return;
    const auto& outcome = job.outcome();
    const auto parts = jobs_.parts_of(job.payload());
    append_tagged(console_.out(), parts.tag, outcome.output());
    std::string errors;
    append_tagged(errors, parts.tag, outcome.stderr_tail());
    pass_on_stderr(console_, job, errors);
    if (job.state() != wire::STATE_FAILED) return;

    if (++failures_ == 1 && outcome.exit_code() != 0) first_code_ = outcome.exit_code();
    // A job that exits has had its own say, unless it halts the run.
    if (halts_after_ == 0 && outcome.exit_code() != 0) return;
    console_.remark(fmt::format("job {} ({}) failed: {}", job.id(), preview(parts.command),
                                printable(outcome.error())));
  }

  [[nodiscard]] int code() const {
    if (halts_after_ == 1 && failures_ != 0) return first_code_;
    return static_cast<int>(std::min(failures_, most_failures_counted));
  }

 private:
  Console& console_;
  const ShellJobs& jobs_;
  std::uint64_t halts_after_;
  std::uint64_t failures_ = 0;
  int first_code_ = other_error;
};

int run_parallel(Console& console, const ParallelOptions& options) {
  ShellJobs jobs{options.jobs, console};
  if (options.dry_run) {
    read_to_end(jobs, console, [&](const format::Entry& entry) {
      const auto parts = jobs.parts_of(entry.payload);
      append_tagged(console.out(), parts.tag, std::string{parts.command} + '\n');
      console.flush();
    });
    return exit_code::done;
  }

  auto chosen = options.run;
  if (options.most_slots) {
    constexpr std::uint64_t many = 250;  // About where GNU parallel runs out of descriptors.
    chosen.slots = static_cast<std::uint32_t>(std::min(jobs.total().value_or(many), many));
  }
  ParallelPrinter printer{console, jobs, chosen.submission.batch.max_failures};
  chosen.command = {choose_shell(), "-c", "--", "{}"};
  chosen.submission.options.set_backoff_ms(0);
  chosen.results = {.unordered = !options.keep_order,
                    .payloads = options.jobs.tag,
                    .printer = [&](const wire::Job& job) { printer.print(job); }};
  if (!options.bar) console.forbid_bar();
  const int code = run(console, chosen, jobs);
  if (code == exit_code::usage || (code == exit_code::jobs_failed && printer.code() == 0)) {
    return other_error;
  }
  return code > exit_code::jobs_failed ? code : printer.code();
}

int parallel(ParallelOptions& options, const Invocation& /*given*/) {
  return with_console(false, [&](Console& console) { return run_parallel(console, options); });
}

}  // namespace

Command parallel_command() {
  Command command{
      .name = "parallel",
      .summary =
          "Like `run`, with GNU parallel's command line: [COMMAND] [::: INPUT... | :::: FILE...]",
      .examples = {"drainq parallel gzip -9 ::: *.log",
                   "ls *.png | drainq parallel -j 4 --data ./progress 'convert {} {.}.jpg'"},
      .rest = Command::Rest::after_flags,
      .error_code = other_error};
  ParallelOptions& options = command.runs(parallel);
  wire::JobOptions& each = options.run.submission.options;
  command.set_rest = into(options.jobs.words);
  command.flags = {
      {"-j,-P,--jobs,--max-procs", "N",
       "How many jobs run at once; also N%, +N, -N and 0 [the CPUs]",
       [&](const auto& text) { set_slots(options, text); }},
      {"-k,--keep-order", "", "Print in the order of the input", into(options.keep_order)},
      {"-0,--null", "", "Split stdin and files on NUL", into(options.jobs.null)},
      {"-n,--max-args", "N", "Give each job N inputs",
       [&](const auto& text) {
         options.jobs.inputs_per_job = format::parse_whole_number(text, 0, limits::mib);
       }},
      {"-C,--colsep,--col-sep", "REGEXP", "Split each input into {1}, {2} and so on",
       into(options.jobs.column_separator)},
      {"--tag", "", "Put a job's inputs in front of each line that it prints",
       into(options.jobs.tag)},
      {"--retries", "N", "Try a failing job N times in all",
       [&](const auto& text) { each.set_attempts(parse_count(text, limits::attempts)); }},
      {"--timeout", "DURATION", "Stop a job that takes longer",
       [&](const auto& text) { each.set_job_timeout_ms(parse_duration(text).count()); }},
      {"--halt,--halt-on-error", "WHEN", "never, soon,fail=N or now,fail=N [never]",
       [&](const auto& text) { set_halt(options.run, text); }},
      {"--dry-run,--dryrun", "", "Only print the commands", into(options.dry_run)},
      {"--bar", "", "Show progress on the terminal", into(options.bar)}};
  add_resume_flags(command, options.run);
  return command;
}

}  // namespace drainq::cli
