#include "tests/support/files.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "common/os/descriptor.h"

namespace drainq::test {

namespace fs = std::filesystem;

fs::path source_dir() { return DRAINQ_SOURCE_DIR; }
fs::path build_dir() { return DRAINQ_BUILD_DIR; }

std::string read_file(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream{file, std::ios::binary}.rdbuf();
  return text.str();
}

std::string recipe(const std::string& page, std::string_view part) {
  std::optional<std::string> block;
  for (const std::string& line : split_lines(read_file(source_dir() / page))) {
    if (!line.starts_with("```")) {
      if (block) *block += line + '\n';
    } else if (block && contains(*block, part)) {
      return *block;
    } else {
      block = block ? std::nullopt : std::optional{std::string{}};
    }
  }
  throw std::runtime_error(page + " has no recipe with " + std::string{part});
}

std::vector<std::string> split_lines(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const auto& line = lines.emplace_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

std::string numbered_lines(int first, int last) {
  std::string text;
  for (int number = first; number <= last; ++number) text += std::to_string(number) + '\n';
  return text;
}

TempDir::TempDir() {
  auto name = (fs::temp_directory_path() / "drainq-test-XXXXXX").string();
  if (::mkdtemp(name.data()) == nullptr) throw_errno(name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempDir::write(std::string_view name, std::string_view content) const {
  auto file = path_ / name;
  const auto draft = file.string() + ".draft";
  fs::create_directories(file.parent_path());
  const Descriptor out{::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                              content.starts_with("#!") ? 0700 : 0600)};
  if (!out) throw_errno(draft);
  write_all(out.get(), content);
  fs::rename(draft, file);
  return file;
}

}  // namespace drainq::test
