#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drainq/error.h"

namespace drainq {

// Appends `bytes` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
void append_json_string(std::string& out, std::string_view bytes);

// Appends `"key":"…"`, or `"key_base64":"…"` if `bytes` are not UTF-8.
void append_json_bytes(std::string& out, std::string_view key, std::string_view bytes);

// A member of a JSON object, read as a payload is: a string gives its text, and any other value its
// JSON with every digit kept.
struct JsonField {
  enum class Type : std::uint8_t { null, boolean, number, string, array, object };

  std::string name;
  Type type = Type::null;
  std::string text;
};

class InvalidJson : public UsageError {
 public:
  // `flaw` must be a literal.
  InvalidJson(std::size_t offset, std::string_view flaw);

  // What the text has, such as "a comment, which JSON lacks".
  [[nodiscard]] std::string_view flaw() const { return flaw_; }

 private:
  std::string_view flaw_;
};

// The members of the object on `line`, in order. Throws UsageError for anything but one object, for
// a repeated member, and past limits::json_depth.
std::vector<JsonField> parse_json_record(std::string_view line);

// The items of `array`, which is the text of a field of that type. They have no names.
std::vector<JsonField> parse_json_array(std::string_view array);

}  // namespace drainq
