// The flags that `submit`, `run` and `results` have in common.
#pragma once

#include <string>

#include "common/job_option_table.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/input/input.h"
#include "producer/cli/output/follower.h"

namespace drainq::cli {

// `options` must outlive it.
Flag job_option_flag(const JobOption& option, wire::JobOptions& options);

// `needs` names a flag without which they mean nothing.
void add_results_flags(Command& command, ResultsOptions& results, const std::string& needs = {});

struct SubmitOptions {
  InputOptions input;
  client::Submission submission;
  ResultsOptions results;
  int input_files = 0;  // How many flags have named one.

  // For the input and the job options, of which `run` has only some. It must outlive them.
  void add_flags(Command& command, bool for_run);

  // Once they are all set. Throws UsageError if they contradict each other.
  void combine();
};

}  // namespace drainq::cli
