#include "producer/cli/run/run.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <memory>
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

}  // namespace

Command run_command() {
  struct Settings {
    RunOptions run;
    JobFlags jobs;
    bool use_stdin = false;
  };
  const auto settings = std::make_shared<Settings>();
  auto& options = settings->run;
  Command command{
      .name = "run",
      .summary = "Run a COMMAND, given after --, for each line, all on this machine",
      .examples = {"find . -name '*.iso' | drainq run -j 4 -- sha256sum {}",
                   "drainq run --lines urls.txt --attempts 3 --data ./fetch -- curl -fsS"},
      .flags = {{"-j,--jobs", "N", "How many jobs run at once [the CPUs]",
                 [&](const auto& text) {
                   options.slots = static_cast<std::uint32_t>(parse_positive(text, limits::slots));
                 }},
                {"--stdin", "", "Pass each line on stdin, not as an argument",
                 into(settings->use_stdin)},
                {"--literal-braces", "", "Allow {} inside a longer argument",
                 into(options.literal_braces)},
                {"--json", "", "Print one JSON object a job",
                 into(settings->jobs.options.results.json)}},
      .rest = Command::Rest::after_dashes};
  add_resume_flags(command.flags, options);
  add_results_flags(command.flags, settings->jobs.options.results);
  settings->jobs.add_to(command.flags, true);
  command.action = [settings](const Invocation& given) {
    auto chosen = settings->run;
    const auto jobs = settings->jobs.checked();
    chosen.submission = jobs.submission;
    chosen.results = jobs.results;
    chosen.results.json = jobs.results.json || given.json;
    chosen.command = handler_command(given.rest, settings->use_stdin);
    return with_console([&](Console& console) {
      warn_of_parallel_syntax(console, chosen);
      Input input{jobs.input, console};
      return run(console, chosen, input);
    });
  };
  return command;
}

}  // namespace drainq::cli
