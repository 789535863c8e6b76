// What `drainq parallel` knows of the Bourne shell's family.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace drainq::cli {

// PARALLEL_SHELL, or else the shell that started this process, SHELL or /bin/sh: the first that is
// of that family.
std::string choose_shell();

// Whether `text` means itself wherever it stands in a command.
bool is_plain_word(std::string_view text);

// `text` as one word.
std::string shell_quoted(std::string_view text);

// Where the shell is when it has read the start of a command.
enum class Quoting : std::uint8_t {
  none,    // A quoted word is safe here.
  nested,  // Unquoted, but within or after something that may give quotes another meaning.
  single_quotes,
  double_quotes,
};

Quoting quoting_after(std::string_view start);

}  // namespace drainq::cli
