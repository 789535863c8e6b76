#include "common/text/json.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq {
namespace {

// Every result passes through here, and most are plain lines of ASCII. Returns false, with `out` as
// it was, for anything else.
bool append_plain_json_string(std::string& out, std::string_view bytes) {
  const bool ends_line = bytes.ends_with('\n');
  if (ends_line) bytes.remove_suffix(1);
  if (!std::ranges::all_of(bytes,
                           [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; })) {
    return false;
  }
  out += '"';
  out += bytes;
  out += ends_line ? "\\n\"" : "\"";
  return true;
}

// Receives nlohmann's SAX events, which unlike its documents give a number as it was written.
class RecordReader {
 public:
  using Type = JsonField::Type;

  std::vector<JsonField> fields;

  bool null() { return value(Type::null, "null"); }
  bool boolean(bool truth) { return value(Type::boolean, truth ? "true" : "false"); }
  bool number_unsigned(std::uint64_t number) { return value(Type::number, std::to_string(number)); }
  bool number_float(double /*rounded*/, const std::string& raw) { return value(Type::number, raw); }
  static bool binary(nlohmann::json::binary_t& /*never in JSON text*/) { return false; }

  // Only numbers with a minus sign arrive here.
  bool number_integer(std::int64_t number) {
    return value(Type::number, number == 0 ? "-0" : std::to_string(number));
  }

  bool string(std::string& text) {
    begin_value(Type::string);
    if (depth_ == 1) {
      fields.back().text = std::move(text);
    } else {
      append_json_string(fields.back().text, text);
    }
    return true;
  }

  bool key(std::string& name) {
    if (depth_ == 1) {
      fields.push_back({.name = name});
    } else {
      string(name);
      fields.back().text += ':';
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) {
    if (depth_ > 0) value(Type::object, "{");
    return descend();
  }
  bool start_array(std::size_t /*size*/) { return value(Type::array, "[") && descend(); }
  bool end_object() { return ascend('}'); }
  bool end_array() { return ascend(']'); }

  static bool parse_error(std::size_t position, const std::string& /*token*/,
                          const nlohmann::json::exception& error) {
    // The library's own name for the error and its place come first.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    if (reason.starts_with("parse error")) reason.remove_prefix(reason.find(" - ") + 3);
    throw UsageError(fmt::format("not valid JSON at byte {}: {}", position,
                                 printable(reason, limits::preview_bytes)));
  }

 private:
  void begin_value(Type type) {
    if (depth_ == 0) throw UsageError(R"(expected a JSON object, such as {"name":"value"})");
    auto& field = fields.back();
    if (depth_ == 1) {
      field.type = type;
    } else if (const char last = field.text.back(); last != '[' && last != '{' && last != ':') {
      field.text += ',';
    }
  }

  bool value(Type type, std::string_view text) {
    begin_value(type);
    fields.back().text += text;
    return true;
  }

  bool descend() {
    if (++depth_ <= limits::json_depth) return true;
    throw UsageError(fmt::format("the JSON is nested deeper than {} levels", limits::json_depth));
  }

  bool ascend(char bracket) {
    if (--depth_ > 0) fields.back().text += bracket;
    return true;
  }

  std::size_t depth_ = 0;
};

void refuse_repeats(const std::vector<JsonField>& fields) {
  if (fields.size() < 2) return;
  std::vector<std::string_view> names;
  names.reserve(fields.size());
  for (const auto& field : fields) names.emplace_back(field.name);
  std::ranges::sort(names);
  if (const auto repeat = std::ranges::adjacent_find(names); repeat != names.end()) {
    throw UsageError(
        fmt::format("the field '{}' is given twice", printable(*repeat, limits::preview_bytes)));
  }
}

}  // namespace

void append_json_string(std::string& out, std::string_view bytes) {
  if (append_plain_json_string(out, bytes)) return;
  out += nlohmann::json(bytes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void append_json_bytes(std::string& out, std::string_view key, std::string_view bytes) {
  out += '"';
  out += key;
  if (is_utf8(bytes)) {
    out += "\":";
    append_json_string(out, bytes);
  } else {
    out += "_base64\":\"";
    out += to_base64(bytes);
    out += '"';
  }
}

std::vector<JsonField> parse_json_record(std::string_view line) {
  // The parser would take it for the end of the input.
  if (const auto nul = line.find('\0'); nul != std::string_view::npos) {
    throw UsageError(fmt::format("not valid JSON at byte {}: a NUL; is this UTF-16?", nul + 1));
  }
  RecordReader reader;
  reader.fields.reserve(4);
  nlohmann::json::sax_parse(line, &reader);
  refuse_repeats(reader.fields);
  return std::move(reader.fields);
}

}  // namespace drainq
