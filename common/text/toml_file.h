// Reading a TOML file, with errors that name the line. Whoever includes it links toml++.
#pragma once

#include <spdlog/fmt/fmt.h>
#include <toml++/toml.h>

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "common/limits.h"
#include "common/os/files.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq {

// A UsageError that already names its line.
class PlacedError : public UsageError {
 public:
  using UsageError::UsageError;
};

inline std::string toml_place(const toml::source_region& region) {
  return fmt::format("{}, line {}", printable(region.path ? *region.path : ""), region.begin.line);
}

inline std::string read_toml_text(const std::filesystem::path& file, std::size_t most_mib) {
  const std::string name = printable(file.native());
  const std::size_t most_bytes = most_mib * limits::mib;
  std::string text =
      with_prefix("cannot read " + name, [&] { return read_file(file, most_bytes + 1); });
  if (text.size() > most_bytes) {
    throw UsageError(fmt::format("{} is over {} MiB: is it the right file?", name, most_mib));
  }
  return text;
}

inline toml::table parse_toml(std::string_view text, std::string_view file_name) {
  try {
    return toml::parse(text, file_name);
  } catch (const toml::parse_error& error) {
    throw UsageError(fmt::format("{}: {} (the file must be TOML, saved as UTF-8)",
                                 toml_place(error.source()), printable(error.description())));
  }
}

// Calls `read` for each member, and puts the member's place in front of its complaint. `example` is
// a table's heading.
template <class Read>
void each_member(const toml::node& node, std::string_view example, Read read) {
  if (!node.is_table()) throw UsageError(fmt::format("expected a table, such as {}", example));
  for (const auto& [key, value] : *node.as_table()) {
    try {
      read(key.str(), value);
    } catch (const PlacedError&) {
      throw;
    } catch (const UsageError& error) {
      const std::string name = printable(key.str(), limits::preview_bytes);
      std::string_view cause = error.what();
      if (cause.starts_with(name + ": ")) cause.remove_prefix(name.size() + 2);
      throw PlacedError(fmt::format("{}: '{}': {}", toml_place(key.source()), name, cause));
    }
  }
}

}  // namespace drainq
