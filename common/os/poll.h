#pragma once

#include <chrono>
#include <span>
#include <zmq.hpp>

namespace drainq {

bool has_input(zmq::socket_ref socket);

// Waits until an item is readable or has ended, or `timeout` has passed. A signal or ZeroMQ's own
// business can end the wait early, with no item ready.
void poll(std::span<zmq::pollitem_t> items, std::chrono::milliseconds timeout);

inline zmq::pollitem_t readable(int fd) { return {nullptr, fd, ZMQ_POLLIN, 0}; }
inline zmq::pollitem_t readable(zmq::socket_t& socket) {
  return {socket.handle(), 0, ZMQ_POLLIN, 0};
}

}  // namespace drainq
