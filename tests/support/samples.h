#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <string_view>

#include "drainq/error.h"

namespace drainq::test {

// Random inputs for property tests: the same ones for the same seed, on every platform.
class Samples {
 public:
  explicit Samples(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }

  std::string one_of(std::initializer_list<std::string_view> choices) {
    return std::string{choices.begin()[below(choices.size())]};
  }

  // Up to `most` of `pieces`, one after another.
  std::string mix(std::initializer_list<std::string_view> pieces, std::size_t most) {
    std::string text;
    for (auto count = below(most + 1); count > 0; --count) text += one_of(pieces);
    return text;
  }

  std::string bytes(std::size_t most) {
    std::string text(below(most + 1), '\0');
    for (char& byte : text) byte = static_cast<char>(below(256));
    return text;
  }

  // `text` with up to one byte taken out and up to one put in.
  std::string damaged(std::string text) {
    const auto at = below(text.size() + 1);
    const auto taken = below(2);
    return text.replace(at, taken, bytes(1));
  }

 private:
  std::mt19937_64 engine_;
};

// The message of the UsageError that `call` throws, or "" if it throws none.
template <class Call>
std::string usage_error(Call call) {
  try {
    call();
  } catch (const UsageError& error) {
    return error.what();
  }
  return "";
}

}  // namespace drainq::test
