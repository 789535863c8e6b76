#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drainq/error.h"

namespace drainq {

// Whether `name` may name a queue or a batch.
bool is_valid_name(std::string_view name);

// Throws UsageError unless it may. `what` is "queue" or "batch".
void check_name(std::string_view what, std::string_view name);

// The names in "mail,hooks". Throws UsageError.
std::vector<std::string> parse_queue_list(std::string_view list);

// Throws UsageError unless `label` may name a release: any short line of text.
void check_release(std::string_view label);

// `bytes` as one line that is safe for a terminal or a log: control characters (C1 too) and bytes
// that are not UTF-8 are escaped. Past `max_bytes` of input it ends in "...".
std::string printable(std::string_view bytes, std::size_t max_bytes = std::string_view::npos);

// `text` without the spaces, tabs and line ends around it.
std::string_view trim(std::string_view text);

// `text` without the mark that some editors put at the start of a UTF-8 file.
std::string_view without_byte_order_mark(std::string_view text);

// Removes from `text` what comes before the first `separator`, and the separator. Returns the
// former.
std::string_view take_until(std::string_view& text, char separator);

// What lies between any of the `separators`: at least one piece, and empty ones too.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// "1 job", "2 jobs".
std::string count_of(std::uint64_t count, std::string_view noun);

// Adds to a list that has commas between its items.
void add_clause(std::string& list, std::string_view clause);

// Empty unless all of `text` is one number that fits.
template <class Number>
std::optional<Number> read_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.end() ? std::optional{number} : std::nullopt;
}

// Returns what `work` returns. Its UsageError is thrown again with "`name`: " in front.
template <class Work>
decltype(auto) with_prefix(std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const UsageError& error) {
    throw UsageError(std::string{name} + ": " + error.what());
  }
}

bool is_utf8(std::string_view bytes);

std::string to_base64(std::string_view bytes);

// Throws UsageError.
std::string from_base64(std::string_view text);

}  // namespace drainq
