#include "common/text/text.h"

#include <absl/strings/str_split.h>
#include <sodium.h>
#include <spdlog/fmt/fmt.h>
#include <utf8cpp/utf8/core.h>

#include <algorithm>
#include <bit>

#include "common/limits.h"

namespace drainq {
namespace {

// The character that `bytes` start with, or nothing if they do not start with UTF-8.
std::string_view first_character(std::string_view bytes) {
  const auto length = std::max(1, std::countl_one(static_cast<unsigned char>(bytes.front())));
  const auto character = bytes.substr(0, length);
  return is_utf8(character) ? character : std::string_view{};
}

bool is_control(std::string_view character) {
  return character < " " || character == "\x7f" || (character >= "\u0080" && character < "\u00a0");
}

std::string escaped_byte(char byte) {
  if (byte == '\n') return "\\n";
  if (byte == '\r') return "\\r";
  if (byte == '\t') return "\\t";
  return fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
}

}  // namespace

bool is_valid_name(std::string_view name) {
  return !name.empty() && name.size() <= limits::name_bytes &&
         std::ranges::all_of(name, [](char c) {
           return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                  c == '.' || c == '_' || c == '-';
         });
}

void check_name(std::string_view what, std::string_view name) {
  if (is_valid_name(name)) return;
  throw UsageError(fmt::format("'{}' is not a valid {} name: use 1 to {} of A-Z a-z 0-9 . _ -",
                               printable(name, limits::preview_bytes), what, limits::name_bytes));
}

std::vector<std::string> parse_queue_list(std::string_view list) {
  std::vector<std::string> queues = absl::StrSplit(std::string{list}, ',');
  for (const std::string& queue : queues) check_name("queue", queue);
  return queues;
}

void check_release(std::string_view label) {
  if (!label.empty() && label.size() <= limits::name_bytes && printable(label) == label) return;
  throw UsageError{fmt::format(
      "'{}' cannot name a release: use 1 to {} bytes of text, with no control characters",
      printable(label, limits::name_bytes), limits::name_bytes)};
}

std::string printable(std::string_view bytes, std::size_t max_bytes) {
  std::string out;
  for (std::size_t at = 0; at < bytes.size();) {
    const auto character = first_character(bytes.substr(at));
    const auto length = std::max<std::size_t>(character.size(), 1);
    if (at + length > max_bytes) return out + "...";
    if (character.empty() || is_control(character)) {
      for (const char byte : bytes.substr(at, length)) out += escaped_byte(byte);
    } else {
      out += character;
    }
    at += length;
  }
  return out;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blank), text.size()));
  return text.substr(0, text.find_last_not_of(blank) + 1);
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (std::size_t from = 0; from <= text.size(); from += pieces.back().size() + 1) {
    pieces.push_back(text.substr(from, text.find_first_of(separators, from) - from));
  }
  return pieces;
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void add_clause(std::string& list, std::string_view clause) {
  list.append(list.empty() ? "" : ", ") += clause;
}

bool is_utf8(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; }) ||
         utf8::is_valid(bytes.begin(), bytes.end());
}

std::string to_base64(std::string_view bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), reinterpret_cast<const unsigned char*>(bytes.data()),
                    bytes.size(), sodium_base64_VARIANT_ORIGINAL);
  text.pop_back();
  return text;
}

std::string from_base64(std::string_view text) {
  if (text.empty()) return {};
  std::string bytes(text.size(), '\0');
  std::size_t size = 0;
  // libsodium skips a NUL along with the line breaks, and reads bytes past ASCII as digits.
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte == 0 || byte >= 0x80; }) ||
      sodium_base642bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), text.data(),
                        text.size(), "\r\n", &size, nullptr, sodium_base64_VARIANT_ORIGINAL) != 0) {
    throw UsageError("not valid base64: use A-Z a-z 0-9 + /, padded with =");
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace drainq
