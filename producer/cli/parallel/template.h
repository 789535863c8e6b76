#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "producer/cli/parallel/shell.h"

namespace drainq::cli {

// A shell command with GNU parallel's replacement strings in it.
class CommandTemplate {
 public:
  // An empty one runs the inputs themselves. Throws UsageError for a string that is not supported.
  explicit CommandTemplate(std::string_view text);

  // The command for the job with this number, from 1.
  [[nodiscard]] std::string fill(std::span<const std::string> inputs, std::uint64_t number) const;

 private:
  struct Hole {
    std::string before;  // The text since the hole before it.
    int position = 0;    // Of its input, from 1 or back from -1. 0 is all of them.
    std::string form;    // "", ".", "/", "//", "/." or "#".
    Quoting quoting = Quoting::none;
  };

  std::vector<Hole> holes_;
  std::string tail_;
};

}  // namespace drainq::cli
