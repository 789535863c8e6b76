#pragma once

#include <cstdint>
#include <string_view>

namespace drainq::producer {

using Cause = std::uint64_t;

// 48 bits of a hash of the error's words, without those that are ids, numbers, paths or addresses.
// A number that says what went wrong, such as an HTTP or exit status, is a word.
Cause cause_of(std::string_view error);

// Causes are stored. Raise this with any change to them, and those in a store are worked out anew.
inline constexpr std::uint32_t cause_rules = 1;

}  // namespace drainq::producer
