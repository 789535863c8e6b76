#include "producer/format/input_parser.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "common/text/json.h"
#include "common/text/text.h"
#include "producer/format/job_options.h"

namespace drainq::format {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

// JSON may spell a byte with six.
constexpr std::size_t record_bytes = (6 * limits::payload_bytes) + limits::mib;

bool is_split_by_cr(std::string_view bytes) {
  return !bytes.empty() && bytes.substr(0, bytes.size() - 1).find('\r') != std::string_view::npos;
}

std::vector<JsonField> record_fields(std::string_view line) {
  try {
    return parse_json_record(line);
  } catch (const UsageError& error) {
    const auto text = trim(line);
    if (text.starts_with('[')) {
      throw UsageError("expected one record a line, not an array; `jq -c '.[]'` converts it");
    }
    if (!text.starts_with('{') || text.ends_with('}')) throw;
    throw UsageError(
        fmt::format("write one record a line, with nothing after it; `jq -c .` converts "
                    "pretty-printed ones ({})",
                    error.what()));
  }
}

void read_option(wire::JobOptions& options, const JsonField& field) {
  using Type = JsonField::Type;
  const auto& option = find_job_option(field.name);
  if (option.kind == JobOption::Kind::headers) {
    if (field.type != Type::null) set_job_option(options, option, field.text);
  } else if (field.type == Type::number && option.kind != JobOption::Kind::key) {
    // In JSON, 5, 5.000 and 5e0 are one number.
    const auto number = read_number<double>(field.text);
    std::array<char, 400> digits;  // NOLINT(*-member-init): any double fits, and is written below.
    const auto end =
        std::to_chars(digits.begin(), digits.end(), number.value_or(0), std::chars_format::fixed);
    set_job_option(options, option, number ? std::string_view{digits.data(), end.ptr} : field.text);
  } else if (field.type == Type::array && option.is_list()) {
    for (const JsonField& item : parse_json_array(field.text)) {
      set_job_option(options, option, item.text);
    }
  } else if (field.type == Type::string || field.type == Type::number ||
             (field.type == Type::boolean && option.kind == JobOption::Kind::yes_no)) {
    set_job_option(options, option, field.text);
  } else if (field.type != Type::null) {
    throw UsageError(fmt::format("{} must be a string or a number", field.name));
  }
}

}  // namespace

void read_record_options(std::string_view json, wire::JobOptions& options) {
  for (const auto& field : parse_json_record(json)) read_option(options, field);
}

void InputParser::feed(std::string_view block) {
  buffer_.erase(0, start_);
  scanned_ -= std::exchange(start_, 0);
  buffer_ += block;
}

std::optional<Entry> InputParser::next() {
  if (at_end_) return std::nullopt;
  if (format_ == InputFormat::whole) {
    check_size(buffer_.size());
    at_end_ = closed_;
    return closed_ ? std::optional{Entry{buffer_}} : std::nullopt;
  }
  try {
    while (const auto line = next_line()) {
      std::optional<Entry> entry;
      if (format_ != InputFormat::records) {
        if (!line->empty() || keeps_empty_) entry = Entry{*line};
      } else if (line->find_first_not_of(" \t\r") != std::string_view::npos) {
        entry = read_record(*line);
      }
      if (!std::exchange(in_mid_line_, false)) ++lines_;
      if (entry) return entry;
    }
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{} {}: {}",
                                 format_ == InputFormat::null_separated ? "item" : "line",
                                 lines_ + 1, error.what()));
  }
  return std::nullopt;
}

std::optional<std::string_view> InputParser::next_line() {
  const std::string_view bytes = buffer_;
  const bool is_text = format_ != InputFormat::null_separated;
  const auto end = std::min(bytes.find(line_end_, scanned_), bytes.size());
  if (is_text && bytes.substr(scanned_, end - scanned_).find('\0') != std::string_view::npos) {
    throw UsageError(
        "it has a NUL byte. If the input is UTF-16, convert it (iconv -f UTF-16 -t UTF-8); if it "
        "comes from `find -print0`, add --null");
  }
  scanned_ = end;

  // A CR is part of its line, unless no LF comes at all: then this is the old Mac OS's text.
  if (line_end_ == '\n' && lines_ == 0 && end == bytes.size() &&
      (closed_ || end > limits::payload_bytes) && is_split_by_cr(bytes)) {
    line_end_ = '\r';
    scanned_ = start_;
    return next_line();
  }

  auto line = bytes.substr(start_, end - start_);
  // On any line, since `cat` keeps the mark of each file.
  while (is_text && line.starts_with(byte_order_mark)) {
    line.remove_prefix(byte_order_mark.size());
    start_ += byte_order_mark.size();
    marked_ = true;
  }
  if (is_text && line.ends_with('\r')) line.remove_suffix(1);
  check_size(line.size());

  if (end == bytes.size() && (!closed_ || line.empty())) {
    at_end_ = closed_;
    return std::nullopt;
  }
  if (is_text && lines_ == 0 && (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF"))) {
    throw UsageError("it begins as UTF-16 does; convert it (iconv -f UTF-16 -t UTF-8)");
  }
  if (const auto length = find_next_file(line); length != std::string_view::npos) {
    start_ += length;
    in_mid_line_ = true;
    return line.substr(0, length);
  }
  start_ = scanned_ = std::min(end + 1, bytes.size());
  return line;
}

// Editors that write a mark often leave the last line unended, and `cat` then joins it to the next
// file's first. In a record's strings the mark is just a character.
std::size_t InputParser::find_next_file(std::string_view line) const {
  if (lines_ > 0 && !marked_) return std::string_view::npos;
  const auto mark = format_ == InputFormat::lines ? line.find(byte_order_mark) : line.size();
  if (lines_ == 0 && mark < line.size() && line.find_last_of("\t,;", mark) == mark - 1) {
    throw UsageError(
        "it has a byte-order mark after a tab, comma or semicolon, which may begin a column "
        "(`paste`) or a line (`cat`). Remove the marks before you join the files: "
        "sed -i '1s/^\\xEF\\xBB\\xBF//' FILE");
  }
  if (!marked_) return std::string_view::npos;
  if (format_ == InputFormat::lines) return mark;
  const auto brace = line.find("}\xEF\xBB\xBF{\"");
  return brace == std::string_view::npos ? brace : brace + 1;
}

void InputParser::check_size(std::size_t bytes) const {
  if (bytes <= (format_ == InputFormat::records ? record_bytes : limits::payload_bytes)) return;
  throw UsageError(fmt::format(
      "it is too long: the limit for a payload is {} MiB. Submit a path or a URL in its place",
      limits::payload_bytes / limits::mib));
}

Entry InputParser::read_record(std::string_view line) {
  using Type = JsonField::Type;
  options_.Clear();
  JsonField* plain = nullptr;
  const JsonField* encoded = nullptr;
  auto fields = record_fields(line);
  for (auto& field : fields) {
    if (field.name == "payload") {
      plain = &field;
    } else if (field.name == "payload_base64") {
      if (field.type != Type::null) encoded = &field;
    } else {
      read_option(options_, field);
    }
  }
  // A table that was written as JSON has null in the column that a row does not use.
  if (encoded != nullptr && (plain == nullptr || plain->type == Type::null)) {
    if (encoded->type != Type::string) throw UsageError("payload_base64 must be a string");
    payload_ = from_base64(encoded->text);
  } else if (plain != nullptr && encoded == nullptr) {
    payload_ = std::move(plain->text);
  } else {
    throw UsageError("a job record needs either payload or payload_base64");
  }
  check_payload(payload_);
  merged_ = defaults_;
  merge_job_options(merged_, options_);
  check_job_options(merged_);
  return {payload_, &options_, lines_ + 1};
}

}  // namespace drainq::format
