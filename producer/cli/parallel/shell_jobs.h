#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <regex>
#include <string>
#include <string_view>
#include <vector>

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

// A shell command for each combination of the sources' inputs. The first source is read as it
// comes, and the others beforehand.
class ShellJobs final : public JobSource {
 public:
  ShellJobs(ShellJobsOptions options, Console& console);

  std::optional<format::Entry> next() override;
  bool read() override { return first_->read(); }
  [[nodiscard]] bool at_end() const override { return at_end_; }
  [[nodiscard]] int fd() const override { return first_->fd(); }
  [[nodiscard]] std::optional<std::uint64_t> total() const override;

  // What a job's payload holds. With --tag, `tag` ends in a tab.
  struct Parts {
    std::string tag;
    std::string_view command;
  };
  [[nodiscard]] Parts parts_of(std::string_view payload) const;

 private:
  struct Source {
    std::vector<std::string> inputs;
    std::size_t next = 0;
  };

  bool take_combination();
  void take(const std::string& input);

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
