#include "producer/cli/commands/job_flags.h"

#include <utility>

namespace drainq::cli {
namespace {

const char* value_name(JobOption::Kind kind) {
  switch (kind) {
    case JobOption::Kind::duration:
      return "DURATION";
    case JobOption::Kind::time:
      return "TIME";
    case JobOption::Kind::key:
      return "KEY";
    case JobOption::Kind::deadline:
      return "DURATION|TIME";
    case JobOption::Kind::trace:
      return "VALUE";
    case JobOption::Kind::when:
      return "succeeded|failed|ended";
    case JobOption::Kind::yes_no:
      return "";
    case JobOption::Kind::jobs:
      return "ID";
    case JobOption::Kind::batches:
      return "NAME";
    case JobOption::Kind::headers:
      return "NAME=VALUE";
    default:
      return "N";
  }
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

void add_results_flags(std::vector<Flag>& flags, ResultsOptions& results,
                       const std::string& needs) {
  const auto add = [&](const char* name, const char* help, bool& target) {
    flags.push_back({.names = name, .help = help, .set = into(target), .needs = needs});
  };
  add("--unordered", "Print results as they finish", results.unordered);
  add("--failed", "Print only the failed jobs", results.failed);
  add("--payloads", "Print payloads in place of outputs", results.payloads);
}

Flag JobFlags::input_flag(std::string name, format::InputFormat format, std::string help) {
  const auto set = [this, format](const std::string& file) {
    into(options.input.file)(file);
    options.input.format = format;
    ++input_forms_;
  };
  return {std::move(name), "FILE", std::move(help), set, "Input"};
}

void JobFlags::add_to(std::vector<Flag>& flags, bool for_run) {
  flags.push_back(
      input_flag("--lines", format::InputFormat::lines, "A job for each line; - is stdin"));
  flags.push_back(input_flag("--jsonl", format::InputFormat::records,
                             "A job for each JSON record, with `payload` and job options"));
  if (!for_run) {
    flags.push_back(
        input_flag("--payload-file", format::InputFormat::whole, "One job, of the whole file"));
  }
  flags.push_back({"-0,--null", "", "Split on NUL, as for `find -print0`",
                   into(options.results.null), "Input"});

  const auto* const group = "Job options";
  auto& submission = options.submission;
  for (const auto& option : job_options) {
    if (for_run && !option.in_run) continue;
    flags.push_back(job_option_flag(option, submission.options));
  }
  flags.push_back({"--max-failures", "N", "Cancel the waiting jobs once N have failed",
                   [&](const auto& text) { submission.batch.max_failures = parse_positive(text); },
                   group});
}

SubmitOptions JobFlags::checked() const {
  auto result = options;
  auto& input = result.input;
  if (input_forms_ + (input.payloads.empty() ? 0 : 1) > 1) {
    throw UsageError("give only one of PAYLOAD arguments, --lines, --jsonl and --payload-file");
  }
  if (result.results.null) {
    if (input.format != format::InputFormat::lines || !input.payloads.empty()) {
      throw UsageError("--null goes only with --lines, or with lines on stdin");
    }
    input.format = format::InputFormat::null_separated;
  }
  input.defaults = result.submission.options;
  // A record may have what the flags lack.
  if (input.format != format::InputFormat::records) format::check_job_options(input.defaults);
  return result;
}

}  // namespace drainq::cli
