#pragma once

#include <cstdint>

#include "drainq/job.pb.h"
#include "ledger/records.pb.h"

// The rules by which a run that did not succeed is followed by another.
namespace drainq::producer {

// A first crash is free. From the second on a job runs apart from other suspects, and for its last
// chance no other job is started beside it. So what then fails it was most likely its own doing.
inline constexpr std::uint32_t crashes_to_suspect = 2;
inline constexpr std::uint32_t crashes_to_fail = crashes_to_suspect + 3;

struct LastChance {
  std::int64_t alone_ms = 0;  // 0 if this run is not its last chance.
  bool clears = false;        // Living that long shows that its crashes were the work of others.
};

LastChance last_chance(const stored::History& history);

// `chance` is a random number.
std::int64_t backoff_ms(const wire::JobOptions& options, std::uint32_t attempt,
                        std::uint64_t chance);

// Whether the job has asked to run again later. That says nothing of its code or its consumer.
inline bool is_pause(wire::Run::End end) {
  return end == wire::Run::SNOOZED || end == wire::Run::SUSPENDED;
}

// Our own consumer keeps within the limits, but nothing that is stored may depend on that.
void bound_reported(wire::Run& run);

}  // namespace drainq::producer
