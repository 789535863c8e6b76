#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "common/os/descriptor.h"

namespace drainq::consumer {

// The file that DRAINQ_RESULTS names, for one run. Both functions throw std::system_error.
class ResultsFile {
 public:
  explicit ResultsFile(const std::filesystem::path& folder)
      : path_(folder / "drainq-results-XXXXXX"), file_(::mkostemp(path_.data(), O_CLOEXEC)) {
    if (!file_) throw_errno("cannot make a file in " + folder.native());
  }
  ~ResultsFile() { ::unlink(path_.c_str()); }
  ResultsFile(const ResultsFile&) = delete;
  ResultsFile& operator=(const ResultsFile&) = delete;
  ResultsFile(ResultsFile&&) = delete;
  ResultsFile& operator=(ResultsFile&&) = delete;

  void append(std::string_view lines, bool last) {
    write_all(file_.get(), lines);
    if (last) file_.close();
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace drainq::consumer
