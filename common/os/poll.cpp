#include "common/os/poll.h"

#include <algorithm>
#include <cerrno>
#include <limits>

namespace drainq {

void poll(std::span<zmq::pollitem_t> items, std::chrono::milliseconds timeout) {
  // To ZeroMQ a negative timeout means for ever; here it is a deadline that has passed.
  const auto wait = std::clamp<long>(timeout.count(), 0, std::numeric_limits<int>::max());
  if (zmq_poll(items.data(), static_cast<int>(items.size()), wait) >= 0) return;
  if (zmq_errno() != EINTR) throw zmq::error_t{};
  for (auto& item : items) item.revents = 0;
}

}  // namespace drainq
