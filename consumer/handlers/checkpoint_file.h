#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "common/pinned.h"
#include "consumer/core/job.h"

namespace drainq::consumer {

// The file that DRAINQ_CHECKPOINT names, for one run of a command.
class CheckpointFile : Pinned {
 public:
  // Puts the job's checkpoint, if it has one, into `folder`, which no other running job uses.
  CheckpointFile(const std::filesystem::path& folder, Job& job);
  ~CheckpointFile();

  [[nodiscard]] const std::string& path() const { return path_; }

  // The content, if it has changed. It reads one byte past the limit at most.
  std::optional<std::string> read_if_changed();

  // The file that DRAINQ_SNOOZE names lies beside it. This is its text, if the handler wrote it.
  [[nodiscard]] std::string snooze_path() const { return path_ + "-snooze"; }
  std::optional<std::string> read_snooze();

  // The handler may have left a half-written file beside the checkpoint.
  void expect_litter() { littered_ = true; }

 private:
  const std::filesystem::path& folder_;
  std::string path_;
  std::optional<std::string> known_;
  bool littered_ = false;
};

}  // namespace drainq::consumer
