#pragma once

#include <absl/strings/str_join.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <regex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/text/text.h"
#include "producer/cli/input/input.h"
#include "producer/cli/parallel/template.h"

namespace drainq::cli {

struct ShellJobsOptions {
  std::vector<std::string> words;  // The command, and then its sources after ::: and ::::.
  bool null = false;
  bool tag = false;
  std::uint64_t inputs_per_job = 1;  // 0 takes one, and passes none.
  std::string column_separator;      // A regular expression.
};

inline bool starts_source(const std::string& word) {
  if (word == ":::+" || word == "::::+") throw UsageError(word + " is not supported");
  return word == ":::" || word == "::::";
}

inline std::vector<InputOptions> sources_of(const ShellJobsOptions& options) {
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

// A shell command for each combination of the sources' inputs. The first source is read as it
// comes, and the others beforehand.
class ShellJobs final : public JobSource {
 public:
  ShellJobs(ShellJobsOptions options, Console& console)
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

  std::optional<format::Entry> next() override {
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

  bool read() override { return first_->read(); }
  [[nodiscard]] bool at_end() const override { return at_end_; }
  [[nodiscard]] int fd() const override { return first_->fd(); }

  [[nodiscard]] std::optional<std::uint64_t> total() const override {
    if (!first_->total()) return std::nullopt;
    auto combinations = std::max<std::uint64_t>(*first_->total(), 1);
    for (const auto& source : others_) combinations *= source.inputs.size();
    return 1 + ((combinations - 1) / std::max<std::uint64_t>(options_.inputs_per_job, 1));
  }

  // What a job's payload holds. With --tag, `tag` ends in a tab.
  struct Parts {
    std::string tag;
    std::string_view command;
  };

  [[nodiscard]] Parts parts_of(std::string_view payload) const {
    if (!options_.tag) return {.command = payload};
    const auto end = payload.find("; ");
    return {from_base64(payload.substr(2, end - 2)), payload.substr(end + 2)};
  }

 private:
  struct Source {
    std::vector<std::string> inputs;
    std::size_t next = 0;
  };

  bool take_combination() {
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

  void take(const std::string& input) {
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

  ShellJobsOptions options_;
  CommandTemplate command_;
  std::optional<std::regex> separator_;
  std::optional<Input> first_;
  std::vector<Source> others_;

  std::optional<std::string> leader_;  // The input of the first source that is being combined.
  bool lacks_leader_ = false;          // The first source has had none, and another has some.
  std::vector<std::string> inputs_;    // Of the job that is being gathered.
  std::uint64_t combinations_ = 0;     // In `inputs_`.
  std::uint64_t jobs_ = 0;
  std::string payload_;
  bool at_end_ = false;
};

}  // namespace drainq::cli
