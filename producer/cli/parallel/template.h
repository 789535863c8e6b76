#pragma once

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <iterator>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "producer/cli/parallel/shell.h"

namespace drainq::cli {

inline constexpr auto nowhere = std::string_view::npos;

inline std::string_view folder_of(std::string_view path) {
  const auto name_end = path.find_last_not_of('/');
  if (name_end == nowhere) return path.empty() ? "." : "/";
  const auto slash = path.rfind('/', name_end);
  if (slash == nowhere) return ".";
  const auto folder_end = path.find_last_not_of('/', slash);
  return folder_end == nowhere ? "/" : path.substr(0, folder_end + 1);
}

inline std::string_view in_form(std::string_view input, std::string_view form) {
  if (form == "//") return folder_of(input);
  if (form.starts_with('/')) input.remove_prefix(input.rfind('/') + 1);
  const auto dot = input.find_last_of("./");
  return form.ends_with('.') && dot != nowhere && input[dot] == '.' ? input.substr(0, dot) : input;
}

inline std::span<const std::string> at_position(std::span<const std::string> inputs, int position) {
  if (position == 0) return inputs;
  const auto index = position > 0 ? position - 1 : std::ssize(inputs) + position;
  return index >= 0 && index < std::ssize(inputs) ? inputs.subspan(index, 1) : inputs.first(0);
}

// Where quotes could be undone by those around them, the text goes through a variable, whose value
// the shell never takes for code.
inline std::string as_text(std::string_view text, Quoting quoting,
                           std::vector<std::string>& variables) {
  if (quoting == Quoting::none || is_plain_word(text)) return shell_quoted(text);
  variables.push_back(shell_quoted(text));
  auto value = fmt::format("${{drainq_{}}}", variables.size());
  if (quoting == Quoting::double_quotes) return value;
  return fmt::format("{0}\"{1}\"{0}", quoting == Quoting::single_quotes ? "'" : "", value);
}

// A shell command with GNU parallel's replacement strings in it.
class CommandTemplate {
 public:
  // An empty one runs the inputs themselves. Throws UsageError for a string that is not supported.
  explicit CommandTemplate(std::string_view text) {
    constexpr std::array<std::string_view, 5> forms{"", ".", "/", "//", "/."};
    std::string start;  // What the shell has read so far, with a letter for each hole.
    for (std::size_t at = 0; at < text.size(); ++at) {
      const auto close = text[at] == '{' ? text.find('}', at) : nowhere;
      if (close != nowhere) {
        const auto inner = text.substr(at + 1, close - at - 1);
        const auto* const end = inner.data() + inner.size();
        int position = 0;
        const std::string_view form{std::from_chars(inner.data(), end, position).ptr, end};
        if (form == "%" || (form.starts_with('=') && text.find("=}", at) != nowhere)) {
          throw UsageError(fmt::format("the replacement string {} is not supported",
                                       form == "%" ? "{%}" : "{= =}"));
        }
        if (inner == "#" || std::ranges::count(forms, form) != 0) {
          start += tail_;
          holes_.push_back(
              {std::exchange(tail_, {}), position, std::string{form}, quoting_after(start)});
          start += 'x';
          at = close;
          continue;
        }
      }
      tail_ += text[at];
    }
    if (holes_.empty()) {
      if (!tail_.empty()) tail_ += ' ';
      const auto quoting = quoting_after(tail_);
      holes_.push_back({.before = std::exchange(tail_, {}), .quoting = quoting});
    }
  }

  // The command for the job with this number, from 1.
  [[nodiscard]] std::string fill(std::span<const std::string> inputs, std::uint64_t number) const {
    std::vector<std::string> variables;
    std::string command;
    for (const Hole& hole : holes_) {
      command += hole.before;
      if (hole.form == "#") {
        command += std::to_string(number);
        continue;
      }
      const bool is_the_command = &hole == holes_.data() && hole.before.empty();
      const char* space = "";
      for (const std::string& input : at_position(inputs, hole.position)) {
        const auto text = in_form(input, hole.form);
        command += std::exchange(space, " ");
        command += is_the_command ? std::string{text} : as_text(text, hole.quoting, variables);
      }
    }
    std::string assignments;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      assignments += fmt::format("drainq_{}={}; ", i + 1, variables[i]);
    }
    return assignments + command + tail_;
  }

 private:
  struct Hole {
    std::string before;  // The text since the hole before it.
    int position = 0;    // Of its input, from 1 or back from -1. 0 is all of them.
    std::string form;    // "", ".", "/", "//", "/." or "#".
    Quoting quoting = Quoting::none;
  };

  std::vector<Hole> holes_;
  std::string tail_;
};

}  // namespace drainq::cli
