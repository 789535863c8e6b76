#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

namespace drainq {

// Whether a long option is among the arguments, and so does not come from its variable.
inline bool was_typed(std::span<const std::string> arguments, std::string_view option) {
  return std::ranges::any_of(arguments, [&](std::string_view argument) {
    return argument.substr(0, argument.find('=')) == option;
  });
}

}  // namespace drainq
