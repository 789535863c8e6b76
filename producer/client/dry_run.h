#pragma once

#include <drainq/client.pb.h>
#include <spdlog/fmt/fmt.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/ids.h"
#include "common/limits.h"

namespace drainq::client {

// Finds the first of some jobs that the producer would refuse, and stores none of them.
//
// The producer checks the parts of a Submit in order, and takes all or none. So each question is a
// Submit whose last part waits for a batch that does not exist: if that is what it is refused for,
// the parts before it are sound. Thus the producer's own rules apply, on keys, duplicates and
// cycles.
class DryRun {
 public:
  struct Fault {
    std::size_t position = 0;  // Among those that were added.
    std::uint64_t line = 0;
    std::string cause;
  };

  // `head` is the Submit that would come next, without parts.
  explicit DryRun(wire::Submit head)
      : head_(std::move(head)), missing_batch_(fmt::format("dry-run-{:016x}", random_id())) {}

  // Add until it is full at most, and then ask.
  void add(wire::JobOptions options, std::uint64_t line) {
    bytes_ += options.ByteSizeLong();
    jobs_.push_back({std::move(options), line});
  }

  [[nodiscard]] bool is_full() const {
    constexpr std::size_t most_jobs = 1000;
    return jobs_.size() >= most_jobs || bytes_ >= limits::message_fill_bytes;
  }

  // Ask each, and pass on the text of its refusal, if any. The last is followed by nothing.
  [[nodiscard]] std::optional<wire::Submit> question() const {
    if (jobs_.empty() || at_least_ >= refused_.value_or(jobs_.size() + 1)) return std::nullopt;
    wire::Submit submit = head_;
    const auto add_job = [&]() -> wire::JobOptions& {
      wire::Submit::Part& part = *submit.add_parts();
      part.add_payloads();
      return *part.mutable_options();
    };
    for (std::size_t i = 0; i < next_count(); ++i) add_job() = jobs_[i].options;
    add_job().add_after_batches(missing_batch_);
    return submit;
  }

  // Returns whether the jobs passed.
  bool hear(std::string_view refusal) {
    // There is no refusal if the batch has gone, which the real Submit will find.
    if (refusal.empty() || refusal.find(missing_batch_) != std::string_view::npos) {
      at_least_ = next_count() + 1;
      return true;
    }
    refused_ = next_count();
    cause_ = refusal;
    return false;
  }

  // After the last question. None if all pass, or if the Submit is refused whatever its jobs are.
  [[nodiscard]] std::optional<Fault> fault() const {
    if (refused_.value_or(0) == 0) return std::nullopt;
    return Fault{*refused_ - 1, jobs_[*refused_ - 1].line, cause_};
  }

 private:
  struct Job {
    wire::JobOptions options;
    std::uint64_t line = 0;
  };

  [[nodiscard]] std::size_t next_count() const {
    return refused_ ? (at_least_ + *refused_) / 2 : jobs_.size();
  }

  wire::Submit head_;
  std::string missing_batch_;
  std::vector<Job> jobs_;
  std::size_t bytes_ = 0;

  // A binary search for the fewest jobs that are refused.
  std::size_t at_least_ = 0;
  std::optional<std::size_t> refused_;
  std::string cause_;
};

}  // namespace drainq::client
