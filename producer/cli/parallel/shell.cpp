#include "producer/cli/parallel/shell.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>

#include "common/os/files.h"
#include "common/text/text.h"

namespace drainq::cli {
namespace {

bool is_bourne_shell(const std::filesystem::path& program) {
  constexpr std::array<std::string_view, 8> names{"sh",  "ash",   "dash", "bash",
                                                  "ksh", "ksh93", "mksh", "zsh"};
  return std::ranges::count(names, program.filename().native()) != 0;
}

}  // namespace

std::string choose_shell() {
  if (std::string chosen = variable("PARALLEL_SHELL"); !chosen.empty()) {
    if (is_bourne_shell(chosen)) return chosen;
    throw UsageError(fmt::format(
        "PARALLEL_SHELL is '{}', but inputs are quoted only for sh, dash, bash, ksh and zsh",
        printable(chosen)));
  }
  std::error_code unknown;
  const auto parent =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", ::getppid()), unknown);
  if (is_bourne_shell(parent)) return parent;
  const std::string login = variable("SHELL");
  return is_bourne_shell(login) ? login : "/bin/sh";
}

bool is_plain_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view{"-_.+/"}.find(c) != std::string_view::npos;
  });
}

std::string shell_quoted(std::string_view text) {
  if (text.empty()) return "''";
  if (is_plain_word(text)) return std::string{text};
  // Apostrophes go between double quotes, and all else between apostrophes.
  std::string quoted;
  while (!text.empty()) {
    const bool apostrophes = text.front() == '\'';
    const auto piece = text.substr(0, apostrophes ? text.find_first_not_of('\'') : text.find('\''));
    quoted += fmt::format("{0}{1}{0}", apostrophes ? '"' : '\'', piece);
    text.remove_prefix(piece.size());
  }
  return quoted;
}

Quoting quoting_after(std::string_view start) {
  std::string open = " ";  // The quotes and brackets that are not yet closed.
  for (std::size_t at = 0; at < start.size(); ++at) {
    const char c = start[at];
    const char inside = open.back();
    if (inside != ' ' && c == (inside == '(' ? ')' : inside)) {
      open.pop_back();
    } else if (inside == '\'') {
      continue;
    } else if (c == '\\') {
      ++at;
    } else if (start.substr(at).starts_with("$(")) {
      open += start[++at];
    } else if (c == '`' || (inside != '"' && (c == '"' || c == '\'' || c == '('))) {
      open += c;
    }
  }
  const auto has = [&](std::string_view part) {
    return start.find(part) != std::string_view::npos;
  };
  const bool in_document =
      has("<<") && start.find('\n', start.find("<<")) != std::string_view::npos;
  if (open.back() == '\'') return Quoting::single_quotes;
  if (open.back() == '"' || in_document) return Quoting::double_quotes;
  // The scan above does not follow these.
  const bool is_intricate = has("#") || has("$'") || has("$[") || has("${") || has("case ") ||
                            start.ends_with('\\') || start.ends_with('$');
  return open.size() > 1 || is_intricate ? Quoting::nested : Quoting::none;
}

}  // namespace drainq::cli
