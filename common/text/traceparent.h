#pragma once

#include <string_view>

namespace drainq {

// As W3C Trace Context has it: a version, a trace id, a parent id and flags, in lower-case hex. A
// later version may add fields.
inline bool is_traceparent(std::string_view text) {
  constexpr std::size_t length = 55;
  constexpr std::size_t longest = 512;
  if (text.size() < length || text.size() > longest || text.starts_with("ff") ||
      text.find_first_not_of("0123456789abcdef-") != std::string_view::npos) {
    return false;
  }
  for (std::size_t i = 0; i < length; ++i) {
    if ((text[i] == '-') != (i == 2 || i == 35 || i == 52)) return false;
  }
  const auto is_zero = [](std::string_view id) { return id.find_first_not_of('0') == id.npos; };
  return (text.size() == length || (!text.starts_with("00") && text[length] == '-')) &&
         !is_zero(text.substr(3, 32)) && !is_zero(text.substr(36, 16));
}

}  // namespace drainq
