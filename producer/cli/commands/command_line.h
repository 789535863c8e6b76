#pragma once

#include <string>
#include <vector>

namespace drainq::cli {

// Runs the command that the arguments of `drainq` name, and returns its exit code.
int execute(std::vector<std::string> arguments);

}  // namespace drainq::cli
