#pragma once

#include <algorithm>
#include <chrono>

#include "common/limits.h"
#include "drainq/client.pb.h"

namespace drainq {

// How long the producer may take over a request before its silence means anything. Any kind of
// request that has a `hold_ms` may wait for that long.
inline std::chrono::milliseconds hold_of(const wire::Request& request) {
  using std::chrono::milliseconds;
  constexpr milliseconds for_a_consumer{2000};  // To tell what a running job has written.
  if (request.has_submit()) return {};  // It may come for each job, so it is spared reflection.
  if (request.has_failures()) return limits::hold;
  if (request.has_logs() && request.logs().hold_ms() == 0) return for_a_consumer;
  const auto* kind = wire::Request::descriptor()->FindFieldByNumber(request.body_case());
  const auto* hold = kind != nullptr ? kind->message_type()->FindFieldByName("hold_ms") : nullptr;
  if (hold == nullptr) return {};
  const auto& body = wire::Request::GetReflection()->GetMessage(request, kind);
  return std::min(milliseconds{body.GetReflection()->GetUInt32(body, hold)}, limits::hold);
}

}  // namespace drainq
