#include "producer/cli/commands/job_flags.h"

#include <map>

#include "producer/format/job_options.h"

namespace drainq::cli {
namespace {

const char* value_name(JobOption::Kind kind) {
  using Kind = JobOption::Kind;
  static const std::map<Kind, const char*> names{
      {Kind::duration, "DURATION"}, {Kind::time, "TIME"},
      {Kind::key, "KEY"},           {Kind::deadline, "DURATION|TIME"},
      {Kind::trace, "VALUE"},       {Kind::when, "succeeded|failed|ended"},
      {Kind::yes_no, ""},           {Kind::jobs, "ID"},
      {Kind::batches, "NAME"},      {Kind::headers, "NAME=VALUE"}};
  return names.contains(kind) ? names.at(kind) : "N";
}

void read_header(wire::JobOptions& options, std::string_view text) {
  const std::size_t sign = text.find('=');
  if (sign == std::string_view::npos) throw UsageError("expected NAME=VALUE");
  add_header(options, text.substr(0, sign), text.substr(sign + 1));
}

}  // namespace

Flag job_option_flag(const JobOption& option, wire::JobOptions& options) {
  const bool headers = option.kind == JobOption::Kind::headers;
  const auto set = [&option, &options, headers](const std::string& text) {
    if (headers) return read_header(options, text);
    format::set_job_option(options, option, option.kind == JobOption::Kind::yes_no ? "true" : text);
  };
  return {.names = option.flag(),
          .value = value_name(option.kind),
          .help = std::string{option.help},
          .set = set,
          .group = "Job options",
          .again = option.is_list() || headers};
}

void add_results_flags(Command& command, ResultsOptions& results, const std::string& needs) {
  const auto add = [&](const char* name, const char* help, bool& target) {
    command.flag(name, "", help, into(target)).needs = needs;
  };
  add("--unordered", "Print results as they finish", results.unordered);
  add("--failed", "Print only the failed jobs", results.failed);
  add("--payloads", "Print payloads in place of outputs", results.payloads);
}

void SubmitOptions::add_flags(Command& command, bool for_run) {
  using enum format::InputFormat;
  const auto add_input = [&](const char* name, format::InputFormat form, const char* help) {
    const auto set = [this, form](const std::string& file) {
      into(input.file)(file);
      input.format = form;
      ++input_files;
    };
    command.flag(name, "FILE", help, set).group = "Input";
  };
  add_input("--lines", lines, "A job for each line; - is stdin");
  add_input("--jsonl", records, "A job for each JSON record, with `payload` and job options");
  if (!for_run) add_input("--payload-file", whole, "One job, of the whole file");
  command.flag("-0,--null", "", "Split on NUL, as for `find -print0`", into(results.null)).group =
      "Input";

  for (const auto& option : job_options) {
    if (for_run && !option.in_run) continue;
    command.flags.push_back(job_option_flag(option, submission.options));
  }
  const auto set_most = [this](const auto& text) {
    submission.batch.max_failures = parse_positive(text);
  };
  command.flag("--max-failures", "N", "Cancel the waiting jobs once N have failed", set_most)
      .group = "Job options";
}

void SubmitOptions::combine() {
  if (input_files + (input.payloads.empty() ? 0 : 1) > 1) {
    throw UsageError("give only one of PAYLOAD arguments, --lines, --jsonl and --payload-file");
  }
  if (results.null) {
    if (input.format != format::InputFormat::lines || !input.payloads.empty()) {
      throw UsageError("--null goes only with --lines, or with lines on stdin");
    }
    input.format = format::InputFormat::null_separated;
  }
  input.defaults = submission.options;
  // A record may have what the flags lack.
  if (input.format != format::InputFormat::records) format::check_job_options(input.defaults);
}

}  // namespace drainq::cli
