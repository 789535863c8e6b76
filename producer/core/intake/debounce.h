#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "producer/core/parts.h"

namespace drainq::producer {

// What a new payload does to the latest job with its debounce key.
class Debounce : public UsesParts {
 public:
  struct Plan {
    enum class Action : std::uint8_t {
      follow,   // It makes a job, which waits behind any other with the key.
      merge,    // The latest job takes the payload.
      replace,  // It makes a job, and the latest is cancelled.
    };

    Action action = Action::follow;
    Job latest;
    std::int64_t start = 0;  // These two are for a merge or a replacement.
    std::int64_t since = 0;  // When the first payload of this line came.

    [[nodiscard]] bool merges() const { return action == Action::merge; }
  };

  using UsesParts::UsesParts;

  // It changes nothing. `batch` is the payload's, or 0 if that is not stored.
  Plan plan(const std::string& queue, const wire::JobOptions& options, BatchNumber batch);

  void merge(const Plan& plan, const wire::JobOptions& options, std::string_view payload);
  void make_way(const Plan& plan, Job successor);  // For any other plan.

 private:
  bool may_lose_payload(Job job, BatchNumber batch);
};

}  // namespace drainq::producer
