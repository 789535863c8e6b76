#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <stop_token>
#include <vector>
#include <zmq.hpp>

#include "drainq/client.pb.h"
#include "producer/http/limits.h"

namespace drainq::producer::http {

// Lets any number of threads ask the core at once, so that their requests share its commits.
class CoreClient {
 public:
  // After `give_up` new calls are refused, and those in progress end soon.
  CoreClient(zmq::context_t& context, std::stop_token give_up)
      : context_(context), give_up_(std::move(give_up)) {}

  // Throws Refused for a refusal, and when `patience` runs out.
  wire::Reply call(wire::Request request, std::chrono::milliseconds patience = core_patience);

 private:
  zmq::socket_t borrow_socket();
  wire::Reply round_trip(wire::Request request, std::chrono::milliseconds patience);

  zmq::context_t& context_;
  std::stop_token give_up_;
  std::atomic<std::uint64_t> last_id_ = 0;
  std::atomic<bool> stuck_ = false;  // The last call to end got no answer.
  std::mutex mutex_;
  std::vector<zmq::socket_t> idle_sockets_;
};

}  // namespace drainq::producer::http
