#include "common/text/json.h"

#include <rapidjson/reader.h>
#include <rapidjson/writer.h>
#include <spdlog/fmt/fmt.h>
#include <utf8cpp/utf8/checked.h>

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"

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

// Lets RapidJSON write to the end of a string.
struct Appender {
  using Ch = char;
  void Put(char byte) { out += byte; }
  void Flush() {}
  std::string& out;
};

// Receives RapidJSON's events, with each number as it was written.
class RecordReader : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, RecordReader> {
 public:
  using Type = JsonField::Type;
  using Size = rapidjson::SizeType;

  std::vector<JsonField> fields;
  bool of_array = false;  // Its items then become fields with no names.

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
  bool StartArray() { return ((of_array && depth_ == 0) || value(Type::array, "[")) && descend(); }
  bool EndObject(Size /*members*/) { return ascend('}'); }
  bool EndArray(Size /*elements*/) { return ascend(']'); }

 private:
  void begin_value(Type type) {
    if (depth_ == 0) throw UsageError(R"(expected a JSON object, such as {"name":"value"})");
    auto& field = of_array && depth_ == 1 ? fields.emplace_back() : fields.back();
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

// `before` and `rest` are the text on either side of the place where the parser gave up.
std::string_view flaw_between_strings(rapidjson::ParseErrorCode code, std::string_view before,
                                      std::string_view rest) {
  const auto has = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](auto start) { return rest.starts_with(start); });
  };
  if (has({"NaN", "Inf", "inf", "+Inf"}) || (before.ends_with('n') && has({"an"}))) {
    return "NaN or Infinity, which JSON lacks: write null or a string";
  }
  if (has({"//", "/*", "#"})) return "a comment, which JSON lacks";
  if (has({"```"})) return "a Markdown fence";
  if (has({"True", "False", "None", "undefined"})) {
    return "a word of another language: JSON has true, false and null";
  }
  if (has({"'", "\u2018", "\u201c", "\u201d", "\u201e"})) return R"(a quotation mark other than ")";
  if (has({"\u00a0"})) return "a no-break space";
  if (has({"}", "]"}) && trim(before).ends_with(',')) return "a comma before a closing bracket";
  if (rest.empty()) return "ended too soon";
  switch (code) {
    case rapidjson::kParseErrorDocumentRootNotSingular:
      return "more text after the object";
    case rapidjson::kParseErrorObjectMissName:
      return "a name without quotation marks";
    case rapidjson::kParseErrorObjectMissColon:
      return "no colon after a name";
    case rapidjson::kParseErrorObjectMissCommaOrCurlyBracket:
    case rapidjson::kParseErrorArrayMissCommaOrSquareBracket:
      return "neither a comma nor a closing bracket after a value";
    case rapidjson::kParseErrorNumberTooBig:
      return "a number that is too large";
    case rapidjson::kParseErrorNumberMissFraction:
    case rapidjson::kParseErrorNumberMissExponent:
      return "a number that lacks digits";
    default:
      return "no value where one is due; text needs quotation marks";
  }
}

std::string_view flaw_at(std::string_view line, std::size_t offset,
                         rapidjson::ParseErrorCode code) {
  const std::string_view before = line.substr(0, offset);
  const std::string_view rest = line.substr(before.size());
  switch (code) {
    case rapidjson::kParseErrorTermination:
      // RapidJSON lets a second half through, as three bytes that are not UTF-8.
      if (!is_utf8(before)) return "a string that is not valid UTF-8";
      [[fallthrough]];
    case rapidjson::kParseErrorStringUnicodeSurrogateInvalid:
      return "half of a surrogate pair, as when a string is cut inside an emoji";
    case rapidjson::kParseErrorStringMissQuotationMark:
      return "a string that does not end";
    case rapidjson::kParseErrorStringUnicodeEscapeInvalidHex:
    case rapidjson::kParseErrorStringEscapeInvalid:
    case rapidjson::kParseErrorStringInvalidEncoding:
      return rest.starts_with('\\') ? R"(a backslash that begins no escape: write \\ for one)"
                                    : R"(a control character in a string: write \t for a tab)";
    default:
      return flaw_between_strings(code, before, rest);
  }
}

std::vector<JsonField> read_fields(std::string_view line, bool of_array) {
  // The parser would take it for the end of the input.
  if (const auto nul = line.find('\0'); nul != std::string_view::npos) {
    throw InvalidJson(nul, "a NUL; is this UTF-16?");
  }
  RecordReader reader;
  reader.of_array = of_array;
  reader.fields.reserve(4);
  const std::size_t start = line.size() - without_byte_order_mark(line).size();
  // In place, since the parser's own buffer begins with arithmetic on a null pointer.
  std::string text{line.substr(start)};
  rapidjson::InsituStringStream stream{text.data()};
  const auto result = rapidjson::Reader{}.Parse < rapidjson::kParseInsituFlag |
                      rapidjson::kParseNumbersAsStringsFlag > (stream, reader);
  if (result.IsError()) {
    const std::size_t offset = start + result.Offset();
    throw InvalidJson(offset, flaw_at(line, offset, result.Code()));
  }
  return std::move(reader.fields);
}

}  // namespace

InvalidJson::InvalidJson(std::size_t offset, std::string_view flaw)
    : UsageError(fmt::format("not valid JSON at byte {}: it has {}", offset + 1, flaw)),
      flaw_(flaw) {}

void append_json_string(std::string& out, std::string_view bytes) {
  if (append_plain_json_string(out, bytes)) return;
  std::string mended;
  if (!is_utf8(bytes)) {
    utf8::replace_invalid(bytes.begin(), bytes.end(), std::back_inserter(mended));
    bytes = mended;
  }
  Appender appender{out};
  rapidjson::Writer<Appender>{appender}.String(bytes.data(),
                                               static_cast<rapidjson::SizeType>(bytes.size()));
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
  std::vector<JsonField> fields = read_fields(line, false);
  refuse_repeats(fields);
  return fields;
}

std::vector<JsonField> parse_json_array(std::string_view array) { return read_fields(array, true); }

}  // namespace drainq
