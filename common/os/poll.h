#pragma once

#include <chrono>
#include <span>
#include <zmq.hpp>

namespace drainq {

// Waits until an item is ready, `timeout` has passed or a signal has arrived.
void poll(std::span<zmq::pollitem_t> items, std::chrono::milliseconds timeout);

inline zmq::pollitem_t readable(int fd) { return {nullptr, fd, ZMQ_POLLIN, 0}; }
inline zmq::pollitem_t readable(zmq::socket_t& socket) {
  return {socket.handle(), 0, ZMQ_POLLIN, 0};
}

}  // namespace drainq
