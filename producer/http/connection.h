#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <optional>
#include <string_view>

#include "common/os/descriptor.h"
#include "producer/http/limits.h"

namespace drainq::producer::http {

// One client's socket. Every wait on it is bounded by how far the client lags behind the least
// rate that it must keep, so dripping bytes buys no more time than silence does.
class Connection {
 public:
  using Clock = std::chrono::steady_clock;

  // `socket` must be non-blocking.
  explicit Connection(Descriptor socket) : socket_(std::move(socket)) {}

  // Waits for the next request's line and headers and returns them, still unread; they are cut
  // short at max_head_bytes. Returns nothing if the client left or was too slow.
  std::optional<std::string_view> await_head();

  // At least one byte and at most `most`, valid until the next call; none if the connection failed.
  std::string_view read(std::size_t most);

  bool write(std::string_view bytes);

  // Time spent on our side is not the client's lag.
  void forgive_lag() { kept_up_until_ = Clock::now(); }

  // Ends our side, and discards input for a moment. Closing with input unread would reset the
  // connection, and a client that is still sending would never see the response.
  void linger();

  [[nodiscard]] bool client_left() const;

  // Any thread may call these two.
  [[nodiscard]] Clock::duration lag() const;  // Zero unless we are waiting for the client.
  void drop() const;

 private:
  bool fill(Clock::duration allowed_lag);
  bool await(short event, Clock::duration allowed_lag);
  void credit(std::size_t bytes);

  Descriptor socket_;
  std::array<char, max_head_bytes> buffer_{};
  std::string_view unread_;  // In `buffer_`.
  std::atomic<Clock::time_point> kept_up_until_{Clock::now()};
  std::atomic<bool> waiting_ = false;
};

}  // namespace drainq::producer::http
