#pragma once

#include <chrono>
#include <filesystem>
#include <future>
#include <string>
#include <thread>
#include <utility>
#include <zmq.hpp>

#include "common/limits.h"
#include "common/net/address.h"
#include "producer/cli/run/private_folder.h"
#include "producer/server/server.h"
#include "producer/store/sqlite_store.h"

namespace drainq::cli {

// A socket's whole path has to fit 107 bytes, and a comma would split the address.
inline std::filesystem::path socket_root() {
  constexpr std::size_t longest = 70;
  const std::string root = temporary_root();
  return root.size() <= longest && root.find(',') == std::string::npos ? root : "/tmp";
}

// A producer on a thread, behind Unix sockets in a private folder. Nothing in its store expires.
class PrivateProducer {
 public:
  PrivateProducer(const std::filesystem::path& data, std::chrono::milliseconds consumer_timeout)
      : sockets_(socket_root(), "drainq-sockets-"),
        server_(context_, {.listen = address(),
                           .open_store = producer::sqlite_opener(data),
                           .consumer_timeout = consumer_timeout,
                           .keep = limits::duration}) {
    std::packaged_task<void(const std::stop_token&)> serving{
        [this](const std::stop_token& stop) { server_.run(stop); }};
    outcome_ = serving.get_future();
    thread_ = std::jthread{std::move(serving)};
  }

  [[nodiscard]] Address address() const { return {.host = sockets_.path() / "s"}; }

  // Throws what ended the producer, if it has ended.
  void check() {
    if (outcome_.valid() &&
        outcome_.wait_for(std::chrono::seconds{0}) == std::future_status::ready) {
      outcome_.get();
    }
  }

 private:
  PrivateFolder sockets_;
  zmq::context_t context_;
  producer::Server server_;
  std::future<void> outcome_;
  std::jthread thread_;
};

}  // namespace drainq::cli
