// The flags that `submit`, `run` and `results` have in common.
#pragma once

#include <string>
#include <vector>

#include "producer/cli/commands/command.h"
#include "producer/cli/commands/submit.h"
#include "producer/format/job_options.h"

namespace drainq::cli {

// `options` must outlive it.
Flag job_option_flag(const JobOption& option, wire::JobOptions& options);

// `needs` names a flag without which they mean nothing.
void add_results_flags(std::vector<Flag>& flags, ResultsOptions& results,
                       const std::string& needs = {});

// The input and the job options. It must outlive the flags that it adds.
class JobFlags {
 public:
  SubmitOptions options;

  // `run` has only some of them.
  void add_to(std::vector<Flag>& flags, bool for_run);

  // Throws UsageError if they contradict each other.
  [[nodiscard]] SubmitOptions checked() const;

 private:
  Flag input_flag(std::string name, format::InputFormat format, std::string help);

  int input_forms_ = 0;
};

}  // namespace drainq::cli
