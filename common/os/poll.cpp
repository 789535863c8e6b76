#include "common/os/poll.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <limits>
#include <vector>

#include "common/os/descriptor.h"

namespace drainq {

bool has_input(zmq::socket_ref socket) {
  int events = 0;
  std::size_t size = sizeof events;
  while (zmq_getsockopt(socket.handle(), ZMQ_EVENTS, &events, &size) != 0) {
    if (zmq_errno() != EINTR) throw zmq::error_t{};
  }
  return (events & ZMQ_POLLIN) != 0;
}

// zmq_poll polls twice, and after each asks every socket, at two system calls apiece. This asks
// once before it sleeps, and on waking only those that have news.
void poll(std::span<zmq::pollitem_t> items, std::chrono::milliseconds timeout) {
  // To the system a negative timeout means for ever; here it is a deadline that has passed.
  auto wait = std::clamp<long>(timeout.count(), 0, std::numeric_limits<int>::max());
  std::vector<pollfd> watched;
  watched.reserve(items.size());
  for (auto& item : items) {
    zmq::socket_ref socket{zmq::from_handle, item.socket};
    item.revents = socket && has_input(socket) ? ZMQ_POLLIN : 0;
    if (item.revents != 0) wait = 0;
    watched.push_back({.fd = socket ? socket.get(zmq::sockopt::fd) : item.fd, .events = POLLIN});
  }
  if (::poll(watched.data(), watched.size(), static_cast<int>(wait)) < 0) {
    if (errno != EINTR) throw_errno("poll");
    return;
  }
  for (std::size_t i = 0; i < items.size(); ++i) {
    const zmq::socket_ref socket{zmq::from_handle, items[i].socket};
    if (watched[i].revents != 0 && (!socket || has_input(socket))) items[i].revents = ZMQ_POLLIN;
  }
}

}  // namespace drainq
