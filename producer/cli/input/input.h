#pragma once

#include <drainq/error.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/os/descriptor.h"
#include "producer/cli/output/console.h"
#include "producer/format/input_parser.h"

namespace drainq::cli {

struct InputOptions {
  std::vector<std::string> payloads;  // If there are any, they are the input.
  std::string file = "-";
  InputFormat format = InputFormat::lines;
};

// The input cannot be read from here on. What came before is sound.
class BadInput : public UsageError {
 public:
  using UsageError::UsageError;
};

// Where the jobs come from. Nothing but the constructor blocks for more than a moment.
class Input {
 public:
  // Reads a regular file through once, so that its errors are thrown before anything is sent.
  Input(InputOptions options, Console& console);

  // Empty when it is time to read(), or at the end. Throws BadInput.
  std::optional<Entry> next();

  // Takes in one block. Returns false if none is there yet: wait until fd() is readable.
  // Throws Interrupted for an end that comes with a signal.
  bool read();

  [[nodiscard]] bool at_end() const;
  [[nodiscard]] int fd() const;

  // How many entries there are, unless it is a pipe.
  [[nodiscard]] std::optional<std::uint64_t> total() const { return total_; }

 private:
  void check_whole();
  [[noreturn]] void fail(std::string_view cause) const;

  Console& console_;
  InputOptions options_;
  std::size_t next_payload_ = 0;
  Descriptor file_;
  bool regular_ = false;
  std::string block_;
  InputParser parser_;
  std::optional<std::uint64_t> total_;
};

}  // namespace drainq::cli
