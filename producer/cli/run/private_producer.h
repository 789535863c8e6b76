#pragma once

#include <chrono>
#include <filesystem>
#include <future>
#include <string_view>
#include <thread>
#include <zmq.hpp>

#include "common/net/address.h"
#include "producer/server/server.h"

namespace drainq::cli {

// A new folder that only this user can enter. It is removed with all that is in it, unless kept.
class PrivateFolder {
 public:
  PrivateFolder(const std::filesystem::path& parent, std::string_view prefix);
  ~PrivateFolder();
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  PrivateFolder(PrivateFolder&&) = delete;
  PrivateFolder& operator=(PrivateFolder&&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  void keep() { kept_ = true; }

 private:
  std::filesystem::path path_;
  bool kept_ = false;
};

// TMPDIR, or /tmp.
std::filesystem::path temporary_root();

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
