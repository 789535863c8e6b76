#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

#include "common/pinned.h"
#include "common/text/json.h"
#include "common/text/time_text.h"

namespace drainq::format {

// Writes members in the order given, and the closing brace when it goes out of scope.
class JsonObject : Pinned {
 public:
  explicit JsonObject(std::string& out) : out_(out) { out_ += '{'; }
  ~JsonObject() { out_ += '}'; }

  // Starts a member, whose value the caller appends.
  std::string& key(std::string_view name) { return separate().append("\"").append(name) += "\":"; }

  // A number or a boolean.
  template <class Value>
  void value(std::string_view name, Value plain) {
    fmt::format_to(std::back_inserter(key(name)), "{}", plain);
  }

  void text(std::string_view name, std::string_view utf8) { append_json_string(key(name), utf8); }
  void bytes(std::string_view name, std::string_view any) {
    append_json_bytes(separate(), name, any);
  }

  void bytes_if_any(std::string_view name, std::string_view any) {
    if (!any.empty()) bytes(name, any);
  }

  void time_if_any(std::string_view name, std::int64_t unix_ms) {
    if (unix_ms != 0) text(name, format_time(unix_ms));
  }

  template <class Items, class Append>
  void array(std::string_view name, const Items& items, Append append) {
    key(name) += '[';
    for (const auto& item : items) {
      if (out_.back() != '[') out_ += ',';
      append(item);
    }
    out_ += ']';
  }

 private:
  std::string& separate() { return out_.back() == '{' ? out_ : out_ += ','; }

  std::string& out_;
};

}  // namespace drainq::format
