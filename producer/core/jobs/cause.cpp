#include "producer/core/jobs/cause.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

using absl::ascii_isdigit;
using absl::ascii_islower;
using absl::ascii_isupper;
bool is_of_word(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '-' || static_cast<unsigned char>(c) >= 0x80;
}
bool is_of_term(char c) {
  return is_of_word(c) || std::string_view{"./\\@~%+?&#"}.find(c) != std::string_view::npos;
}

// Takes the next run of characters that `fits` off the front of `text`. Empty if there is none.
template <class Fits>
std::string_view take_run(std::string_view& text, Fits fits) {
  const auto* const first = std::ranges::find_if(text, fits);
  const auto* const end = std::find_if_not(first, text.end(), fits);
  text = {end, text.end()};
  return {first, end};
}

// "/var/x", "me@example.org" and "cat.jpg", but not "socket.timeout".
bool names_a_place(std::string_view term) {
  if (term.find_first_of("/\\@") != std::string_view::npos) return true;
  term = term.substr(0, term.find_last_not_of('.') + 1);
  const std::size_t dot = term.rfind('.');
  constexpr std::size_t longest_ending = 4;
  return dot != std::string_view::npos && term.size() - dot - 1 <= longest_ending;
}

// Some random ids have no digit, but they do not look like words either.
bool is_id_or_number(std::string_view word) {
  if (word.ends_with("Error") || word.ends_with("Exception")) return false;
  if (std::ranges::any_of(word, ascii_isdigit)) return true;
  if (word.size() >= 4 && std::ranges::all_of(word, absl::ascii_isxdigit)) return true;
  const auto upper = static_cast<std::size_t>(std::ranges::count_if(word, ascii_isupper));
  const auto lower = static_cast<std::size_t>(std::ranges::count_if(word, ascii_islower));
  return word.size() >= 12 && 4 * upper >= word.size() && 5 * lower >= word.size();
}

// What may follow the first slash: "/day=monday/cat(copy).jpg", "https://host/find?q=cats".
bool is_of_path(char c) { return is_of_term(c) || c == '=' || c == '(' || c == ')'; }

// In these labels, case, blanks, _ and - do not count. A short number after one is a code.
constexpr auto code_labels = std::to_array<std::string_view>(
    {"exitstatus", "exitcode", "exitedwith", "exitedwithcode", "exitedwithstatus", "failedwithcode",
     "returncode", "rc", "statuscode", "errorcode", "errno", "oserror", "winerror", "signal",
     "sqlstate"});
// After these it must look like an HTTP status,
constexpr auto http_labels = std::to_array<std::string_view>(
    {"http", "httperror", "httpstatus", "httpcode", "httpexception", "responsecode"});
// and after these it must also not look like a count.
constexpr auto status_labels =
    std::to_array<std::string_view>({"status", "code", "error", "response", "returned", "responded",
                                     "respondedwith", "failedwith"});
constexpr auto words_after_status =
    std::to_array<std::string_view>({"for", "from", "on", "at", "when", "while", "after"});

// The last three words, to tell what a number that follows them is.
class Label {
 public:
  void add(std::string_view word) { words_ = {word, words_[0], words_[1]}; }
  void clear() { words_ = {}; }

  [[nodiscard]] bool is_one_of(std::span<const std::string_view> labels) const {
    std::string spelt;
    for (const std::string_view word : words_) {
      std::string letters;
      for (const char c : word) {
        if (c != '_' && c != '-') letters += absl::ascii_tolower(c);
      }
      spelt.insert(0, letters);
      if (std::ranges::count(labels, spelt) != 0) return true;
    }
    return false;
  }

 private:
  std::array<std::string_view, 3> words_;  // The latest first.
};

// "exit status 2" and "returned 503 for /x", but not "returned 503 rows". `rest` follows `term`.
bool is_code(const Label& label, std::string_view term, std::string_view rest) {
  constexpr std::size_t most_digits = 5;
  const std::string_view digits = term.substr(term.starts_with('-') ? 1 : 0);
  if (digits.empty() || digits.size() > most_digits ||
      !std::ranges::all_of(digits, ascii_isdigit)) {
    return false;
  }
  if (label.is_one_of(code_labels)) return true;
  if (term.size() != 3 || term < "100" || term > "599") return false;
  if (label.is_one_of(http_labels)) return true;
  if (term < "300" || !label.is_one_of(status_labels)) return false;
  const bool before_word = rest.size() > 1 && rest[0] == ' ' && ascii_islower(rest[1]);
  return !before_word || std::ranges::count(words_after_status, take_run(rest, is_of_word)) != 0;
}

// Appends the words that say what went wrong.
void append_telling_words(std::string& out, std::string_view text) {
  Label label;
  for (auto term = take_run(text, is_of_term); !term.empty(); term = take_run(text, is_of_term)) {
    const std::string_view undotted = term.substr(0, term.find_last_not_of('.') + 1);
    if (is_code(label, undotted, text)) {
      out.append(undotted) += ' ';
      label.clear();
      continue;
    }
    if (term.starts_with("HTTP/")) term = "HTTP";
    const bool is_drive = term.size() == 1 && text.starts_with(":\\");
    if (term.find('/') != std::string_view::npos) {
      text = {std::ranges::find_if_not(text, is_of_path), text.end()};
    }
    if (is_drive || names_a_place(term)) {
      label.clear();
      continue;
    }
    for (auto word = take_run(term, is_of_word); !word.empty(); word = take_run(term, is_of_word)) {
      label.add(word);
      if (!is_id_or_number(word)) out.append(word) += ' ';
    }
  }
}

// Of a quoted path or file name that begins at `at`, which may have spaces. Otherwise 0.
std::size_t quoted_place_length(std::string_view text, std::size_t at) {
  if (at > 0 && is_of_word(text[at - 1])) return 0;  // An apostrophe, or the end of a quote.
  const std::size_t end = text.find(text[at], at + 1);
  if (end == std::string_view::npos) return 0;
  std::string_view quoted = text.substr(at + 1, end - at - 1);
  const bool is_path = quoted.starts_with('/') || quoted.starts_with("./") ||
                       quoted.starts_with("~/") || quoted.find(":\\") == 1;
  // A quoted sentence or document may have a path in it too, but it has punctuation as well.
  const bool is_file =
      std::ranges::all_of(quoted, [](char c) { return is_of_term(c) || c == ' '; }) &&
      names_a_place(quoted.substr(quoted.rfind(' ') + 1));
  return is_path || is_file ? end + 1 - at : 0;
}

}  // namespace

Cause cause_of(std::string_view error) {
  std::string words;
  words.reserve(error.size() + 1);
  std::size_t from = 0;
  for (std::size_t at = 0; at < error.size(); ++at) {
    const bool quote = error[at] == '\'' || error[at] == '"';
    if (const std::size_t length = quote ? quoted_place_length(error, at) : 0) {
      append_telling_words(words, error.substr(from, at - from));
      from = at + length;
      at = from - 1;
    }
  }
  append_telling_words(words, error.substr(from));
  return hash_of(words) >> 16U;
}

}  // namespace drainq::producer
