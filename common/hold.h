#pragma once

#include <algorithm>
#include <chrono>

#include "common/limits.h"
#include "drainq/client.pb.h"

namespace drainq {

// How long the producer may take over a request before its silence means anything.
inline std::chrono::milliseconds hold_of(const wire::Request& request) {
  using std::chrono::milliseconds;
  constexpr milliseconds for_a_consumer{2000};  // To tell what a running job has written.
  if (request.has_failures()) return limits::hold;
  if (request.has_logs() && request.logs().hold_ms() == 0) return for_a_consumer;
  const milliseconds asked{
      std::max({request.results().hold_ms(), request.show().hold_ms(), request.logs().hold_ms(),
                request.drain().hold_ms(), request.deletion().hold_ms()})};
  return std::min(asked, limits::hold);
}

}  // namespace drainq
