#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "producer/cli/commands/command.h"
#include "producer/cli/input/input.h"
#include "producer/cli/output/console.h"
#include "producer/cli/output/follower.h"
#include "producer/client/submitter.h"

namespace drainq::cli {

struct RunOptions {
  client::Submission submission;
  ResultsOptions results;
  std::vector<std::string> command;  // As the consumer takes it.
  std::uint32_t slots = 0;           // 0 leaves it to the consumer.
  bool literal_braces = false;
  bool retry_failed = false;
  bool stops_running_jobs = false;  // When `max_failures` is reached.
  std::string data;                 // Empty for a temporary folder.
};

// --data and --retry-failed.
void add_resume_flags(Command& command, RunOptions& options);

// Runs the jobs of `input` with a producer and a consumer of its own, and prints their results.
int run(Console& console, RunOptions options, JobSource& input);

}  // namespace drainq::cli
