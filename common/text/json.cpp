#include "common/text/json.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>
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

// Receives RapidJSON's events, with each number as it was written. It reads a record in a quarter
// of the time that nlohmann's parser takes.
class RecordReader : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, RecordReader> {
 public:
  using Type = JsonField::Type;
  using Size = rapidjson::SizeType;

  std::vector<JsonField> fields;

  bool Null() { return value(Type::null, "null"); }
  bool Bool(bool truth) { return value(Type::boolean, truth ? "true" : "false"); }
  bool RawNumber(const char* text, Size size, bool /*copy*/) {
    return value(Type::number, {text, size});
  }

  bool String(const char* bytes, Size size, bool /*copy*/) {
    const std::string_view text{bytes, size};
    if (!is_utf8(text)) return false;
    if (depth_ <= 1) return value(Type::string, text);
    begin_value(Type::string);
    append_json_string(fields.back().text, text);
    return true;
  }

  bool Key(const char* bytes, Size size, bool copy) {
    if (depth_ == 1) return is_utf8(fields.emplace_back(JsonField{.name = {bytes, size}}).name);
    if (!String(bytes, size, copy)) return false;
    fields.back().text += ':';
    return true;
  }

  bool StartObject() {
    if (depth_ > 0) value(Type::object, "{");
    return descend();
  }
  bool StartArray() { return value(Type::array, "[") && descend(); }
  bool EndObject(Size /*members*/) { return ascend('}'); }
  bool EndArray(Size /*elements*/) { return ascend(']'); }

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
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const std::size_t start = line.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
  // In place, since the parser's own buffer begins with arithmetic on a null pointer.
  std::string text{line.substr(start)};
  rapidjson::InsituStringStream stream{text.data()};
  const auto result = rapidjson::Reader{}.Parse < rapidjson::kParseInsituFlag |
                      rapidjson::kParseNumbersAsStringsFlag > (stream, reader);
  if (result.IsError()) {
    throw UsageError(fmt::format("not valid JSON at byte {}: {}", start + result.Offset() + 1,
                                 result.Code() == rapidjson::kParseErrorTermination
                                     ? "A string is not valid UTF-8."
                                     : rapidjson::GetParseError_En(result.Code())));
  }
  refuse_repeats(reader.fields);
  return std::move(reader.fields);
}

}  // namespace drainq
