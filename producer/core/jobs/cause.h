#pragma once

#include <cstdint>
#include <string_view>

namespace drainq::producer {

using Cause = std::uint64_t;

// 48 bits of a hash of the error's words, without those that are ids, numbers, paths or addresses.
// A number that says what went wrong, such as an HTTP or exit status, is a word.
// Causes are stored, so this is part of the store's format.
Cause cause_of(std::string_view error);

}  // namespace drainq::producer
