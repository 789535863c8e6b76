#pragma once

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/os/descriptor.h"
#include "common/os/files.h"
#include "common/pinned.h"
#include "consumer/core/job.h"

namespace drainq::consumer {

// The file that DRAINQ_CHECKPOINT names, for one run of a command.
class CheckpointFile : Pinned {
 public:
  // Puts the job's checkpoint, if it has one, into `folder`, which no other running job uses.
  // The name is new for each run, so that a straggler of an earlier one cannot write to it.
  CheckpointFile(const std::filesystem::path& folder, Job& job)
      : folder_(folder),
        path_(fmt::format("{}/{}-{}", folder.native(), job.id, raw(job.lease))),
        known_(std::move(job.checkpoint)) {
    if (!known_) return;
    const Descriptor file{::open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
    if (!file) throw_errno("cannot write the checkpoint to " + path_);
    write_all(file.get(), *known_);
  }

  ~CheckpointFile() {
    if (!known_ && !littered_) return;
    std::error_code ignored;
    for (const auto& file : list_folder(folder_)) std::filesystem::remove_all(file, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

  // The content, if it has changed. It reads one byte past the limit at most.
  std::optional<std::string> read_if_changed() {
    const Descriptor file{::open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    if (!file && errno == ENOENT) return std::nullopt;
    littered_ = true;
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) throw_errno("cannot read the checkpoint");

    std::string content(std::min<std::size_t>(status.st_size, limits::checkpoint_bytes + 1), '\0');
    const auto got = ::read(file.get(), content.data(), content.size());
    if (got < 0) throw_errno("cannot read the checkpoint");
    content.resize(static_cast<std::size_t>(got));
    if (content == known_) return std::nullopt;
    known_ = content;
    return content;
  }

  // The file that DRAINQ_SNOOZE names lies beside it. This is its text, if the handler wrote it.
  [[nodiscard]] std::string snooze_path() const { return path_ + "-snooze"; }

  std::optional<std::string> read_snooze() {
    const Descriptor file{::open(snooze_path().c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    if (!file) return std::nullopt;
    littered_ = true;
    std::string text(limits::name_bytes, '\0');
    text.resize(std::max<ssize_t>(::read(file.get(), text.data(), text.size()), 0));
    return text;
  }

  // The handler may have left a half-written file beside the checkpoint.
  void expect_litter() { littered_ = true; }

 private:
  const std::filesystem::path& folder_;
  std::string path_;
  std::optional<std::string> known_;
  bool littered_ = false;
};

}  // namespace drainq::consumer
