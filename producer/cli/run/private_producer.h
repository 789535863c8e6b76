#pragma once

#include <chrono>
#include <filesystem>
#include <future>
#include <thread>
#include <zmq.hpp>

#include "common/net/address.h"
#include "producer/cli/run/private_folder.h"
#include "producer/server/server.h"

namespace drainq::cli {

// A producer on a thread, behind Unix sockets in a private folder. Nothing in its store expires.
class PrivateProducer {
 public:
  PrivateProducer(const std::filesystem::path& data, std::chrono::milliseconds consumer_timeout);

  [[nodiscard]] Address address() const { return {.host = sockets_.path() / "s"}; }

  // Throws what ended the producer, if it has ended.
  void check();

 private:
  PrivateFolder sockets_;
  zmq::context_t context_;
  producer::Server server_;
  std::future<void> outcome_;
  std::jthread thread_;
};

}  // namespace drainq::cli
