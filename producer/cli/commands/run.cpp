#include "producer/cli/run/run.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "common/limits.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/commands/job_flags.h"

namespace drainq::cli {
namespace {

void warn_of_parallel_syntax(Console& console, const RunOptions& options) {
  constexpr std::array<std::string_view, 11> forms{"{.}", "{/}",  "{//}", "{/.}",  "{#}",  "{1}",
                                                   "{2}", "{1.}", "{1/}", "{1//}", "{1/.}"};
  for (const std::string& word : options.command) {
    const auto* const form = std::ranges::find_if(forms, [&](std::string_view each) {
      // The numbered forms are also part of ${1} and of patterns.
      return each[1] == '.' || each[1] == '/' ? word.find(each) != std::string::npos
                                              : word.starts_with(each);
    });
    const bool is_source = word == ":::" || word == "::::";
    if (is_source || (form != forms.end() && !options.literal_braces)) {
      return console.say(fmt::format(
          "{} means nothing to `run`; `drainq parallel` takes GNU parallel's command line",
          is_source ? word : *form));
    }
  }
}

// COMMAND as the consumer takes it, where `{}` or its absence says how the payload is passed.
std::vector<std::string> handler_command(std::vector<std::string> command, bool use_stdin) {
  if (command.empty()) throw UsageError("give a COMMAND after --, as in: drainq run -- gzip {}");
  const bool has_braces = std::ranges::count(command, "{}") != 0;
  if (has_braces && use_stdin) {
    throw UsageError("--stdin and {} are two ways to pass the line: use one of them");
  }
  if (!has_braces && !use_stdin) command.emplace_back("{}");
  return command;
}

struct RunFlags {
  RunOptions run;
  SubmitOptions jobs;
  bool use_stdin = false;
  bool json = false;
};

int run_lines(RunFlags& flags, const Invocation& given) {
  flags.jobs.combine();
  flags.run.submission = flags.jobs.submission;
  flags.run.results = flags.jobs.results;
  flags.run.command = handler_command(flags.run.command, flags.use_stdin);
  return with_console(flags.json || given.json, [&](Console& console) {
    warn_of_parallel_syntax(console, flags.run);
    Input input{flags.jobs.input, console};
    return run(console, flags.run, input);
  });
}

}  // namespace

Command run_command() {
  Command command{"run",
                  "Run a COMMAND, given after --, for each line, all on this machine",
                  {"find . -name '*.iso' | drainq run -j 4 -- sha256sum {}",
                   "drainq run --lines urls.txt --attempts 3 --data ./fetch -- curl -fsS"}};
  RunFlags& flags = command.runs(run_lines);
  command.rest = Command::Rest::after_dashes;
  command.set_rest = into(flags.run.command);
  command.flag("-j,--jobs", "N", "How many jobs run at once [the CPUs]",
               [&](const auto& text) { flags.run.slots = parse_count(text, limits::slots); });
  command.flag("--stdin", "", "Pass each line on stdin, not as an argument", into(flags.use_stdin));
  command.flag("--literal-braces", "", "Allow {} inside a longer argument",
               into(flags.run.literal_braces));
  command.flag("--json", "", "Print one JSON object a job", into(flags.json));
  add_resume_flags(command, flags.run);
  add_results_flags(command, flags.jobs.results);
  flags.jobs.add_flags(command, true);
  return command;
}

}  // namespace drainq::cli
