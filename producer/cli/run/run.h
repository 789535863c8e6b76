#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "producer/cli/commands/submit.h"
#include "producer/cli/output/console.h"

namespace drainq::cli {

struct RunOptions {
  SubmitOptions jobs;
  std::vector<std::string> command;
  std::uint32_t slots = 0;  // 0 leaves it to the consumer.
  bool use_stdin = false;
  bool literal_braces = false;
  bool retry_failed = false;
  std::string data;  // Empty for a temporary folder.
};

// `drainq run`.
int run(Console& console, RunOptions options);

}  // namespace drainq::cli
