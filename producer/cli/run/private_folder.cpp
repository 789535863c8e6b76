#include "producer/cli/run/private_folder.h"

#include <drainq/error.h>
#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <system_error>

#include "common/os/files.h"
#include "common/text/text.h"

namespace drainq::cli {
namespace {

// The owner of a folder that is not kept holds a lock on this file in it.
constexpr const char* disposable_mark = "drainq-disposable";

bool is_abandoned(const std::filesystem::path& folder) {
  struct stat status{};
  if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != ::geteuid()) {
    return false;
  }
  const Descriptor mark{::open((folder / disposable_mark).c_str(), O_RDWR | O_CLOEXEC)};
  // An owner that kept its folder and ended just now has removed the file.
  return mark && ::flock(mark.get(), LOCK_EX | LOCK_NB) == 0 && ::fstat(mark.get(), &status) == 0 &&
         status.st_nlink != 0;
}

void remove_abandoned(const std::filesystem::path& parent, std::string_view prefix) {
  std::error_code ignored;
  for (const std::filesystem::path& each : list_folder(parent)) {
    if (each.filename().native().starts_with(prefix) && is_abandoned(each)) {
      std::filesystem::remove_all(each, ignored);
    }
  }
}

}  // namespace

std::filesystem::path temporary_root() {
  const std::string chosen = variable("TMPDIR");
  return chosen.empty() ? "/tmp" : std::filesystem::absolute(chosen);
}

PrivateFolder::PrivateFolder(const std::filesystem::path& parent, std::string_view prefix) {
  remove_abandoned(parent, prefix);
  std::string name = parent / fmt::format("{}XXXXXX", prefix);
  if (::mkdtemp(name.data()) == nullptr) {
    const auto* const cause = std::strerror(errno);
    throw UsageError(fmt::format("cannot make a folder in {}: {}; set TMPDIR to another place",
                                 printable(parent.string()), cause));
  }
  path_ = name;
  // The mark gets its name once it is locked. Without one, the folder is only ever left too long.
  const auto draft = path_ / "mark";
  lock_ = Descriptor{::open(draft.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) == 0) {
    std::rename(draft.c_str(), (path_ / disposable_mark).c_str());
  }
}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  if (!kept_) std::filesystem::remove_all(path_, ignored);
}

void PrivateFolder::keep() {
  keep(path_);
  kept_ = true;
}

void PrivateFolder::keep(const std::filesystem::path& folder) {
  ::unlink((folder / disposable_mark).c_str());
}

}  // namespace drainq::cli
