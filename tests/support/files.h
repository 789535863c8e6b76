#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace drainq::test {

std::filesystem::path source_dir();
std::filesystem::path build_dir();  // The programs are in its bin/.

// Empty if the file does not exist.
std::string read_file(const std::filesystem::path& file);

// The first block of code in a page of the manual that has `part` in it. Throws if none has.
std::string recipe(const std::string& page, std::string_view part);

// Without their line ends.
std::vector<std::string> split_lines(std::string_view text);

// "1\n2\n3\n" for 1 and 3.
std::string numbered_lines(int first, int last);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// A new folder, removed with all that is in it.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  // Creates or replaces a file in one step, and returns its path. One that starts with "#!" can be
  // run.
  std::filesystem::path write(std::string_view name, std::string_view content) const;

  [[nodiscard]] std::string read(std::string_view name) const { return read_file(path_ / name); }
  [[nodiscard]] std::vector<std::string> lines(std::string_view name) const {
    return split_lines(read(name));
  }

 private:
  std::filesystem::path path_;
};

}  // namespace drainq::test
