#pragma once

#include <poll.h>

#include <algorithm>
#include <array>
#include <boost/asio/buffer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "producer/http/limits.h"
#include "producer/http/task.h"

namespace drainq::producer::http {

namespace asio = boost::asio;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

// A client's socket, with what has been read from it. Every wait on it is bounded by how far the
// client lags behind the least rate that it must keep, so dripping bytes buys no more time than
// silence does.
class PacedSocket {
 public:
  explicit PacedSocket(Socket socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int fd() { return socket_.native_handle(); }
  [[nodiscard]] std::string_view unread() const { return unread_; }
  void consume(std::size_t bytes) { unread_.remove_prefix(bytes); }

  // Adds to unread(), which must be below `most_buffered`. False if the connection has ended, or
  // the client lags by more than `allowed`.
  Task<bool> fill(Clock::duration allowed = max_lag) {
    const std::size_t kept = unread_.size();
    if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
    if (was_filled_) buffer_.resize(std::min(4 * buffer_.size(), most_buffered));
    const std::size_t got = co_await transfer(
        allowed, [&](auto done) { socket_.async_read_some(asio::buffer(buffer_) + kept, done); });
    unread_ = {buffer_.data(), kept + got};
    was_filled_ = unread_.size() == buffer_.size();
    co_return got > 0;
  }

  Task<bool> write(std::string_view first, std::string_view second = {}) {
    while (!first.empty() || !second.empty()) {
      const std::size_t sent = co_await transfer(max_lag, [&](auto done) {
        socket_.async_write_some(std::array{asio::buffer(first), asio::buffer(second)}, done);
      });
      if (sent == 0) co_return false;
      second.remove_prefix(sent - std::min(sent, first.size()));
      first.remove_prefix(std::min(sent, first.size()));
    }
    co_return true;
  }

  // Between a request and its response, and after that: the client starts afresh, and a buffer that
  // has grown for a large body is given up.
  void rest() {
    lag_ = {};
    if (!unread_.empty() || buffer_.size() <= 4 * least_buffered) return;
    std::string(least_buffered, '\0').swap(buffer_);
    was_filled_ = false;
  }

  // Ends our side, and discards input for a moment. Closing with input unread would reset the
  // connection, and a client that is still sending would never see the response.
  Task<> linger() {
    constexpr std::chrono::seconds longest{2};
    boost::system::error_code error;
    if (socket_.shutdown(Socket::shutdown_send, error)) co_return;
    const auto deadline = Clock::now() + longest;
    for (bool open = true; open && Clock::now() < deadline;) {
      unread_ = {};
      open = co_await fill(longest);
    }
  }

  [[nodiscard]] bool has_left() {
    pollfd item{socket_.native_handle(), POLLRDHUP, 0};
    return ::poll(&item, 1, 0) > 0;
  }

  // A client that sends its next request ahead is no longer watched: its input stays unread.
  void watch(std::function<void()> tell) {
    if (std::exchange(watcher_, nullptr)) cancel();
    if (!tell) return;
    watcher_ = std::make_shared<std::function<void()>>(std::move(tell));
    socket_.async_wait(Socket::wait_read, [this, weak = std::weak_ptr{watcher_}](auto /*error*/) {
      if (const auto watcher = weak.lock(); watcher && has_left()) (*watcher)();
    });
  }

  // Zero unless we are waiting for the client.
  [[nodiscard]] Clock::duration lag(Clock::time_point now) const {
    return waiting_ ? lag_ + (now - waiting_since_) : Clock::duration::zero();
  }

  // Ends the present wait if the client lags too far.
  void check_lag(Clock::time_point now) {
    if (lag(now) > allowed_lag_) cancel();
  }

  void close() {
    waiting_ = false;
    boost::system::error_code error;
    std::ignore = socket_.close(error);
  }

 private:
  // The buffer grows only as the client fills it, so that an idle or waiting one costs little.
  static constexpr std::size_t least_buffered = limits::kib;
  static constexpr std::size_t most_buffered = 64 * limits::kib;
  static_assert(most_buffered > max_head_bytes);

  void cancel() {
    boost::system::error_code error;
    std::ignore = socket_.cancel(error);
  }

  // Gives the bytes moved, and 0 for any failure. Time spent on our side is not the client's lag.
  template <class Start>
  Task<std::size_t> transfer(Clock::duration allowed, Start start) {
    std::size_t moved = 0;
    waiting_ = socket_.is_open();
    waiting_since_ = Clock::now();
    allowed_lag_ = allowed;
    co_await Suspend{[&](std::coroutine_handle<> caller) {
      start([&moved, caller](boost::system::error_code /*error*/, std::size_t bytes) {
        moved = bytes;
        caller.resume();
      });
    }};
    const std::chrono::microseconds earned{moved * std::micro::den / min_bytes_per_second};
    lag_ = std::max<Clock::duration>(lag(Clock::now()) - earned, {});
    waiting_ = false;
    co_return lag_ > allowed ? 0 : moved;
  }

  Socket socket_;
  std::string buffer_ = std::string(least_buffered, '\0');
  std::string_view unread_;  // In `buffer_`.
  bool was_filled_ = false;
  bool waiting_ = false;
  Clock::time_point waiting_since_;
  Clock::duration lag_{};  // When the present wait began.
  Clock::duration allowed_lag_{};
  std::shared_ptr<std::function<void()>> watcher_;
};

}  // namespace drainq::producer::http
