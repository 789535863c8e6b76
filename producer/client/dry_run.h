#pragma once

#include <drainq/client.pb.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
  explicit DryRun(wire::Submit head);

  // Add until it is full at most, and then ask.
  void add(wire::JobOptions options, std::uint64_t line);
  [[nodiscard]] bool is_full() const;

  // Ask each, and pass on the text of its refusal, if any. The last is followed by nothing.
  [[nodiscard]] std::optional<wire::Submit> question() const;
  bool hear(std::string_view refusal);  // Returns whether the jobs passed.

  // After the last question. None if all pass, or if the Submit is refused whatever its jobs are.
  [[nodiscard]] std::optional<Fault> fault() const;

 private:
  struct Job {
    wire::JobOptions options;
    std::uint64_t line = 0;
  };

  [[nodiscard]] std::size_t next_count() const;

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
