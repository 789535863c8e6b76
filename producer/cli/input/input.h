#pragma once

#include <drainq/error.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/os/descriptor.h"
#include "common/pinned.h"
#include "producer/cli/output/console.h"
#include "producer/client/submitter.h"
#include "producer/format/input_parser.h"

namespace drainq::cli {

struct InputOptions {
  std::vector<std::string> payloads;  // If there are any, they are the input.
  std::string file = "-";
  format::InputFormat format = format::InputFormat::lines;
  bool keeps_empty_lines = false;
  wire::JobOptions defaults;  // Under each record's own.
};

// The input cannot be read from here on. What came before is sound.
class BadInput : public UsageError {
 public:
  using UsageError::UsageError;
};

// Where the jobs come from. Nothing but a constructor blocks for more than a moment.
class JobSource : Pinned {
 public:
  virtual ~JobSource() = default;

  // Empty when it is time to read(), or at the end. Throws BadInput.
  virtual std::optional<format::Entry> next() = 0;

  // Takes in one block. Returns false if none is there yet: wait until fd() is readable.
  // Throws Interrupted for an end that comes with a signal.
  virtual bool read() = 0;

  [[nodiscard]] virtual bool at_end() const = 0;
  [[nodiscard]] virtual int fd() const = 0;

  // How many entries there are, unless it is a pipe.
  [[nodiscard]] virtual std::optional<std::uint64_t> total() const = 0;

  // What to call it in front of a line's number.
  [[nodiscard]] virtual std::string name() const { return "the input"; }
  [[nodiscard]] BadInput bad(const std::string& cause) const {
    return BadInput{name() + ": " + cause};
  }

  // Before the first entry: throws LineRefused if it can tell that the producer would refuse one.
  // Further calls do nothing.
  virtual void try_ahead(client::Submitter& /*submitter*/) {}
};

// Gives `use` each entry, waiting for them if need be. Throws Interrupted at a signal.
void read_to_end(JobSource& source, Console& console,
                 const std::function<void(const format::Entry&)>& use);

// Hands the submitter as much input as it has room for, without waiting. Returns whether more of
// the input is what to wait for next. With `single`, a second job is an error and nothing is sent.
bool feed(JobSource& input, client::Submitter& submitter, bool single = false);

// Arguments, a file or a pipe.
class Input final : public JobSource {
 public:
  // Reads a regular file through once, so that its errors are thrown before anything is sent.
  Input(InputOptions options, Console& console);

  std::optional<format::Entry> next() override;
  bool read() override;
  [[nodiscard]] bool at_end() const override;
  [[nodiscard]] int fd() const override;
  [[nodiscard]] std::optional<std::uint64_t> total() const override { return total_; }
  [[nodiscard]] std::string name() const override;
  void try_ahead(client::Submitter& submitter) override;

 private:
  void look_through(const std::function<void(const format::Entry&)>& visit);

  Console& console_;
  InputOptions options_;
  std::size_t next_payload_ = 0;
  Descriptor file_;
  bool regular_ = false;
  std::string block_;
  format::InputParser parser_;
  std::optional<std::uint64_t> total_;
  bool has_prerequisites_ = false;  // Of a regular file's records, as is the next.
  bool has_groups_or_keys_ = false;
  bool tried_ = false;
};

}  // namespace drainq::cli
