#pragma once

#include <cstdint>

namespace drainq {

// Job ids are counted with, so they stay numbers. The others are only compared.
using JobId = std::uint64_t;
enum class LeaseToken : std::uint64_t {};
enum class SessionId : std::uint64_t {};

template <class Id>
constexpr std::uint64_t raw(Id id) {
  return static_cast<std::uint64_t>(id);
}

// From the system's random source; never 0.
std::uint64_t random_id();

}  // namespace drainq
