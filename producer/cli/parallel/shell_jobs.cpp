#include "producer/cli/parallel/shell_jobs.h"

#include <absl/strings/str_join.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <span>
#include <utility>

#include "common/text/text.h"

namespace drainq::cli {
namespace {

bool starts_source(const std::string& word) {
  if (word == ":::+" || word == "::::+") throw UsageError(word + " is not supported");
  return word == ":::" || word == "::::";
}

std::vector<InputOptions> sources_of(const ShellJobsOptions& options) {
  const InputOptions from_stdin{
      .format = options.null ? format::InputFormat::null_separated : format::InputFormat::lines,
      .keeps_empty_lines = true};
  std::vector<InputOptions> sources;
  std::string marker;
  for (const auto& word : options.words) {
    if (starts_source(word)) {
      marker = word;
      if (word == ":::")
        sources.emplace_back(from_stdin).file = "/dev/null";  // Until it has a word.
    } else if (marker == ":::") {
      sources.back().payloads.push_back(word);
    } else if (marker == "::::") {
      sources.emplace_back(from_stdin).file = word;
    }
  }
  if (sources.empty()) sources.push_back(from_stdin);
  return sources;
}

}  // namespace

ShellJobs::ShellJobs(ShellJobsOptions options, Console& console)
    : options_(std::move(options)),
      command_(absl::StrJoin(options_.words.begin(),
                             std::ranges::find_if(options_.words, starts_source), " ")) {
  try {
    if (!options_.column_separator.empty()) separator_.emplace(options_.column_separator);
  } catch (const std::regex_error&) {
    throw UsageError(fmt::format("--colsep: '{}' is not a regular expression",
                                 printable(options_.column_separator)));
  }
  const auto sources = sources_of(options_);
  first_.emplace(sources.front(), console);
  for (const auto& source : std::span{sources}.subspan(1)) {
    Input input{source, console};
    auto& inputs = others_.emplace_back().inputs;
    read_to_end(input, console, [&](const auto& each) { inputs.emplace_back(each.payload); });
    // Beside sources that have inputs, an empty one counts as one empty input.
    lacks_leader_ = lacks_leader_ || !inputs.empty();
    if (inputs.empty()) inputs.emplace_back();
  }
}

std::optional<std::uint64_t> ShellJobs::total() const {
  if (!first_->total()) return std::nullopt;
  auto combinations = std::max<std::uint64_t>(*first_->total(), 1);
  for (const auto& source : others_) combinations *= source.inputs.size();
  return 1 + ((combinations - 1) / std::max<std::uint64_t>(options_.inputs_per_job, 1));
}

std::optional<format::Entry> ShellJobs::next() {
  while (combinations_ < std::max<std::uint64_t>(options_.inputs_per_job, 1) &&
         take_combination()) {
    ++combinations_;
  }
  const bool is_full = combinations_ != 0 && combinations_ >= options_.inputs_per_job;
  if (!is_full && !first_->at_end()) return std::nullopt;
  at_end_ = std::exchange(combinations_, 0) == 0;
  if (at_end_) return std::nullopt;

  if (options_.inputs_per_job == 0) inputs_.clear();
  // The tag travels with its job, as the argument of a command that does nothing.
  payload_ =
      options_.tag ? fmt::format(": {}; ", to_base64(absl::StrJoin(inputs_, " ") + '\t')) : "";
  payload_ += command_.fill(inputs_, ++jobs_);
  inputs_.clear();
  return format::Entry{payload_};
}

ShellJobs::Parts ShellJobs::parts_of(std::string_view payload) const {
  if (!options_.tag) return {.command = payload};
  const auto end = payload.find("; ");
  return {from_base64(payload.substr(2, end - 2)), payload.substr(end + 2)};
}

bool ShellJobs::take_combination() {
  if (!leader_) {
    const auto entry = first_->next();
    if (!entry && !(first_->at_end() && lacks_leader_)) return false;
    leader_ = entry ? entry->payload : "";
    lacks_leader_ = false;
  }
  take(*leader_);
  for (const auto& source : others_) take(source.inputs[source.next]);
  // The last source changes fastest.
  for (auto source = others_.rbegin(); source != others_.rend(); ++source) {
    if (++source->next < source->inputs.size()) return true;
    source->next = 0;
  }
  leader_.reset();
  return true;
}

void ShellJobs::take(const std::string& input) {
  if (!separator_) return inputs_.push_back(input);
  std::size_t start = 0;
  const auto add_column = [&](std::size_t end) {
    inputs_.emplace_back(trim(std::string_view{input}.substr(start, end - start)));
  };
  for (std::sregex_iterator match{input.begin(), input.end(), *separator_}, end; match != end;
       ++match) {
    const auto at = static_cast<std::size_t>(match->position());
    if (match->str().empty() && (at == start || at == input.size())) continue;
    add_column(at);
    start = at + match->length();
  }
  add_column(input.size());
}

}  // namespace drainq::cli
