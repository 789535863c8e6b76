#pragma once

#include <drainq/job.pb.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace drainq::format {

enum class InputFormat : std::uint8_t {
  lines,
  null_separated,
  records,  // A JSON object on each line.
  whole,    // All of it is one payload.
};

// What one job is made from. It points into whatever returned it, until that is next used.
struct Entry {
  std::string_view payload;
  const wire::JobOptions* options = nullptr;  // A record's own.
  std::uint64_t line = 0;                     // Of a record.
};

// Reads a JSON object of job options, named as in a record. Throws UsageError.
void read_record_options(std::string_view json, wire::JobOptions& options);

// Turns bytes into entries, however the bytes are cut into blocks. It holds one line at most, so
// take all entries before feeding it again.
class InputParser {
 public:
  // A record's options must go together with the `defaults` that it does not override.
  explicit InputParser(InputFormat format, bool keeps_empty_lines = false,
                       wire::JobOptions defaults = {})
      : format_(format),
        defaults_(std::move(defaults)),
        keeps_empty_(keeps_empty_lines),
        line_end_(format == InputFormat::null_separated ? '\0' : '\n') {}

  void feed(std::string_view block);
  void close() { closed_ = true; }

  // Empty if it needs more bytes, or is at the end. Throws a UsageError that names the line.
  std::optional<Entry> next();

  [[nodiscard]] bool at_end() const { return at_end_; }

  // Whether it has been fed bytes that are not yet part of an entry.
  [[nodiscard]] bool has_leftover() const { return start_ < buffer_.size(); }

 private:
  std::optional<std::string_view> next_line();
  [[nodiscard]] std::size_t find_next_file(std::string_view line) const;
  void check_size(std::size_t bytes) const;
  Entry read_record(std::string_view line);

  InputFormat format_;
  wire::JobOptions defaults_;
  bool keeps_empty_;
  char line_end_;
  std::string buffer_;
  std::size_t start_ = 0;     // Of the line that is being read.
  std::size_t scanned_ = 0;   // No line ends between `start_` and here.
  std::uint64_t lines_ = 0;   // That have been passed.
  bool marked_ = false;       // A line has begun with a byte-order mark.
  bool in_mid_line_ = false;  // The last entry ended where another file begins.
  bool closed_ = false;
  bool at_end_ = false;

  std::string payload_;
  wire::JobOptions options_;
  wire::JobOptions merged_;  // It only saves allocations.
};

}  // namespace drainq::format
